import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    if not os.environ.get("SONOLOOP_DATA"):
        pytest.skip("SONOLOOP_DATA does not name the folder of real data")
    return Path(os.environ["SONOLOOP_DATA"]).resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
