"""The line agent and the Doppler agent, as the server drives them."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from sonoloop.acoustics.compression import compress, envelope
from sonoloop.acoustics.flow import power_doppler, wall_filter
from sonoloop.acoustics.probe import Sampling
from sonoloop.doppler.agent import DopplerAgent
from sonoloop.doppler.sequence import Echoes
from sonoloop.errors import InputError
from sonoloop.files.runs import RunWriter
from sonoloop.lines.agent import LineAgent
from sonoloop.link.view import View


@dataclass
class LineSession:
    """Without a `full_scale`, each exam takes the peak of its first echoes as white.

    `recorder` opens a run file for each exam.
    """

    agent: LineAgent
    kind: str = "b-mode"
    dynamic_range: float = 60.0
    full_scale: float | None = None
    recorder: Callable[[], RunWriter] | None = None
    view: View | None = None

    def __post_init__(self) -> None:
        self._run: RunWriter | None = None
        self._white, self._choosing = self.full_scale, 0.0

    def action(self) -> dict[str, Any]:
        start = perf_counter()
        lines = self.agent.act()
        self._choosing += perf_counter() - start
        return {"lines": lines.tolist(), "shape": self.agent.shape}

    def perceive(self, pixels: np.ndarray, fired: Any) -> dict[str, np.ndarray]:
        start = perf_counter()
        if len(pixels) != 1:
            raise InputError("lines must come as one slice: i across the lines, j down them")
        if not (fired is None or (isinstance(fired, list) and all(type(x) is int for x in fired))):
            raise InputError('"fired" must be a list of line numbers')
        white = self._white or float(envelope(pixels[0], self.kind).max(initial=0))
        columns = compress(
            pixels[0],
            self.kind,
            dynamic_range=self.dynamic_range,
            full_scale=white or 1,
            depth=self.agent.shape[0],
        )
        belief = self.agent.perceive(columns, fired)
        seconds = self._choosing + perf_counter() - start
        self._white, self._choosing = white, 0.0
        if self.recorder:
            self._run = self._run or self.recorder()
            self._run.append(belief.lines, columns, belief.mean, belief.std, seconds)
        if self.view:
            self.view.show(belief, seconds)
        return {"RECONSTRUCTION": belief.mean, "UNCERTAINTY": belief.std}

    def flush(self) -> None:
        if self._run:
            self._run.flush()

    def reset(self) -> None:
        if self._run:
            self._run.close()
        self.agent.reset()
        self.__post_init__()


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
