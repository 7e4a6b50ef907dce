"""Recorded element signals, with what is needed to beamform them."""

from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.beamforming import demodulate
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError


class ChannelData(NamedTuple):
    """Frames that each hold the same transmits."""

    echoes: np.ndarray  # (sample, element, transmit, frame): real RF, or complex IQ
    probe: Probe
    sampling: Sampling
    delays: np.ndarray  # (transmit, element), seconds; NaN where an element does not fire
    gains: np.ndarray  # (transmit, element)
    rate: float | None = None  # transmits a second
    bandwidth: float | None = None  # Hz, where the file states it
    harmonic: bool = False  # whether the transmits were at half the probe's frequency

    def checked(self) -> "ChannelData":
        """The same data, with NaN delays and zero gains in the same places, or an error."""
        if self.echoes.dtype.kind not in "iufc" or not np.isfinite(self.echoes).all():
            raise InputError("its channel data must be numbers, with no NaN or infinite values")
        if np.isinf(self.delays).any() or (abs(self.delays) > 1e-2).any():
            raise InputError("its transmit delays must be in seconds")
        firing = ~np.isnan(self.delays) & (np.nan_to_num(self.gains) != 0)
        if not firing.any(1).all():
            raise InputError(f"no element fires in its transmit {firing.any(1).argmin() + 1}")
        self.probe.check()
        self.sampling.check()
        delays, gains = np.where(firing, self.delays, np.nan), np.where(firing, self.gains, 0)
        return self._replace(delays=delays, gains=gains)

    def ensemble(self) -> np.ndarray:
        """IQ (sample, element, frame) of the first transmit."""
        echoes = self.echoes[:, :, 0]
        if np.iscomplexobj(echoes):
            return echoes
        return demodulate(echoes, self.sampling, self.probe.frequency, self.bandwidth)
