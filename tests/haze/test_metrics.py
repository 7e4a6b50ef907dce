import numpy as np
import pytest
from scipy import stats
from scipy.ndimage import gaussian_filter

import sonoloop
from sonoloop import InputError


def test_metrics_match_closed_forms(rng):
    a, b = rng.normal(2, 1, 200_000), rng.normal(0, 1, 200_000)
    apart = 2 * stats.norm.cdf(1) - 1
    assert sonoloop.gcnr(a, b) == pytest.approx(apart, abs=0.01)
    assert sonoloop.ks(a, b) == pytest.approx(apart, abs=0.01)
    assert sonoloop.cnr(a, b) == pytest.approx(2**0.5, abs=0.01)
    speckle = gaussian_filter(rng.normal(size=(400, 400)), (1.5, 3))
    widths = [sonoloop.speckle_width(speckle, axis) for axis in (0, 1)]
    assert widths == pytest.approx(np.array([1.5, 3]) * 4 * np.log(2) ** 0.5, rel=0.05)
    with pytest.raises(InputError, match="empty"):
        sonoloop.gcnr([], b)
