"""The Doppler agent, as the server drives it and as the live page shows it."""

from math import prod
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoloop.acoustics.probe import Sampling
from sonoloop.doppler.agent import DopplerAgent, HeartBelief
from sonoloop.doppler.processing import process
from sonoloop.errors import InputError
from sonoloop.link.session import Session

if TYPE_CHECKING:
    from sonoloop.link.scenes import Scene


class DopplerSession(Session):
    """Takes IQ ensembles of beams, or with `channels`, of elements sampled as `sampling` says."""

    def __init__(
        self,
        agent: DopplerAgent,
        channels: bool = False,
        sampling: Sampling | None = None,
        device: str = "cpu",
    ) -> None:
        self.agent, sequence = agent, agent.sequence
        self.sampling = sampling or sequence.sampling
        self._beamform = sequence.beamformer(self.sampling, device) if channels else None
        beams = len(sequence.gates), len(sequence.angles)
        self._shape = *(self._beamform.channels if self._beamform else beams), sequence.pulses
        self._estimate: dict[str, Any] = {}
        self._unshown: tuple[HeartBelief, float, np.ndarray] | None = None

    def action(self) -> dict[str, Any]:
        return {"angle": self.agent.act()} | self._estimate

    def most_values(self, fired: Any) -> int:
        return prod(self._shape)

    def perceive(self, pixels: np.ndarray, fired: Any) -> dict[str, np.ndarray]:
        """`pixels` is used up: beams are overwritten by their spectra."""
        start, sequence, beamform = perf_counter(), self.agent.sequence, self._beamform
        if pixels.shape != self._shape or not np.iscomplexobj(pixels) or fired is not None:
            raise InputError(
                f"the ensemble must be I and Q of size {self._shape[::-1]}, fired as asked"
            )
        if beamform:
            echoes = process(sequence, beamform(pixels), beamform.noise_gain, overwrite=True)
        else:
            echoes = process(sequence, pixels, overwrite=True)
        belief = self.agent.perceive(echoes)
        self._estimate = {
            "heart_found": belief.found,
            "heart_angle": belief.angle,
            "heart_depth_mm": 1e3 * belief.depth,
            "bpm": belief.reading.bpm,
            "reason": belief.reading.reason,
            "maternal_bpm": belief.maternal.bpm,
        }
        self._unshown = belief, perf_counter() - start, echoes.power
        return {"POWER": echoes.power.astype(np.float32)}

    def after_answer(self) -> None:
        if self.view and self._unshown:
            self.view.show(*self._unshown)
        self._unshown = None

    def reset(self) -> None:
        self.agent.reset()
        self._estimate, self._unshown = {}, None

    def scene(self) -> "Scene":
        from sonoloop.link.doppler_scene import DopplerScene

        return DopplerScene(self.agent.sequence)
