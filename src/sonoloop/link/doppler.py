"""The Doppler agent, as the server drives it."""

from typing import Any

import numpy as np

from sonoloop.acoustics.flow import power_doppler, wall_filter
from sonoloop.acoustics.probe import Sampling
from sonoloop.doppler.agent import DopplerAgent
from sonoloop.doppler.sequence import Echoes
from sonoloop.errors import InputError


class DopplerSession:
    """Takes IQ ensembles of beams, or with `channels`, of elements sampled as `sampling` says."""

    def __init__(
        self,
        agent: DopplerAgent,
        channels: bool = False,
        sampling: Sampling | None = None,
        device: str = "cpu",
    ) -> None:
        self.agent, self._estimate = agent, dict[str, Any]()
        self.sampling = sampling or agent.sequence.sampling
        self._beamform = agent.sequence.beamformer(self.sampling, device) if channels else None

    def action(self) -> dict[str, Any]:
        return {"angle": self.agent.act()} | self._estimate

    def perceive(self, pixels: np.ndarray, fired: Any) -> dict[str, np.ndarray]:
        sequence, beamform = self.agent.sequence, self._beamform
        shape = (
            *(beamform.channels if beamform else (len(sequence.gates), len(sequence.angles))),
            sequence.pulses,
        )
        if pixels.shape != shape or not np.iscomplexobj(pixels) or fired is not None:
            raise InputError(f"the ensemble must be I and Q of size {shape[::-1]}, fired as asked")
        iq = wall_filter(beamform(pixels) if beamform else pixels, sequence.rate, sequence.wall)
        power = power_doppler(iq) / (np.maximum(beamform.noise_gain, 1e-12) if beamform else 1)
        # The heart fills few beams, so the median beam holds noise alone.
        belief = self.agent.perceive(echoes := Echoes(iq, power / (np.median(power) or 1)))
        self._estimate = {
            "heart_angle": belief.angle,
            "heart_depth_mm": 1e3 * belief.mean[1],
            "bpm": belief.reading.bpm,
        }
        return {"POWER": echoes.power.astype(np.float32)}

    def flush(self) -> None:
        """Nothing is recorded."""

    def reset(self) -> None:
        self.agent.reset()
        self._estimate = {}
