import numpy as np
import pytest

from sonoloop.doppler.scenario import Heart


@pytest.fixture
def heart():
    """Makes a heart with a steady rate, which stays at `angle` degrees if that is given."""

    def make(scenario, sequence, angle=None, bpm=140, seed=1):
        trace = np.full(int(4 * scenario.steps * sequence.seconds) + 8, bpm)
        result = Heart(scenario, sequence, trace, np.random.default_rng(seed))
        if angle is not None:
            result.angles[:] = angle
        return result

    return make
