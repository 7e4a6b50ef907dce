"""The agent that chooses transmits and reads channel data."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike

from sonoloop.acoustics.compression import decibels
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import TurnError
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.belief import LineBelief
from sonoloop.lines.choosing import Policy
from sonoloop.lines.models import LineModel
from sonoloop.lines.specification import USUAL_BUDGET
from sonoloop.networks.threads import one_blas_thread
from sonoloop.settings import checked
from sonoloop.transmits.catalogue import Transmits, design, recorded
from sonoloop.transmits.display import Display
from sonoloop.transmits.frontend import FrontEnd, Lines
from sonoloop.transmits.greys import Greys
from sonoloop.transmits.health import Health
from sonoloop.transmits.mixing import Mixer
from sonoloop.transmits.profiles import Profiles
from sonoloop.transmits.setup import Setup, setup_of

NOISE_MEMORY = 0.7  # of the noise estimate, from frame to frame
# A sample's error is partly new in each frame, which the filter is told of and averages away. The
# rest lasts, such as what noise hides, and stays in the belief. Fitted on training loops.
FRESH, LASTING = 0.25, 0.75
STEADY = 0.04  # a smaller deviation is mostly the beam's own, and does not change between frames
CLIPPED_DEVIATION = 2.0  # in grey levels, for each share of a row's samples that were clipped

Waves = Literal["mixed", "focused", "wide"] | Annotated[int, Meta(ge=0)]


class Spending(Struct, frozen=True):
    budget: Annotated[int, Meta(ge=1)] | None
    waves: Waves


class TransmitAgent:
    """Reconstructs each frame from the channel data of a few transmits, which it chooses.

    Args:
        probe: A phased, linear or convex array.
        sampling: When the samples of each transmit are taken.
        shape: (depth, line) of the picture. By default a row is a wavelength deep, and the lines
            are as fine as the beam.
        budget: Transmits a frame, each of which takes the same acoustic time; by default 7.
        waves: "mixed" lets the agent choose how many of the transmits are wide (diverging or
            plane) waves. "focused", "wide" or a number of wide waves fixes that.
        depths: Of the first and last rows, in millimetres from the probe's face.
        angles: Of the first and last lines of a sector, in degrees.
        across: Of the first and last of parallel lines, in millimetres from the array's middle.
        focus: The depth of the focused transmits' focus, in millimetres.
        group: The neighbouring lines that are beamformed from one focused transmit.
        harmonic: Whether the scanner transmits at half of `probe.frequency`.
        taper: By what share the receive weights fall towards the aperture's ends.
        transmits: (delays, gains), each (transmit, element), if only these can be fired.
        gain: In dB. By default it puts the strongest echo at white.
        attenuation: That the depth gain makes up for, in dB a centimetre and megahertz. By default
            it is estimated from the first frame.
        dynamic_range: Decibels from white to black.
        model: The filter, as for `LineAgent`.
        policy: What aims the focused transmits, as for `LineAgent`.
        seed: The same seed gives the same run.
        device: "cpu", or a PyTorch device such as "cuda".

    Attributes:
        layout: Where the lines lie, in millimetres from the middle of the probe's face.
        display: The `gain`, `attenuation` and `dynamic_range` in force.
        health: The `faulty` elements and `clipped` samples of the latest frame.
        noise: (depth,): the power of the noise in one channel, as measured; None at first.
    """

    def __init__(
        self,
        probe: Probe,
        sampling: Sampling,
        shape: tuple[int, int] | None = None,
        budget: int | None = None,
        *,
        waves: Waves = "mixed",
        depths: tuple[float, float] | None = None,
        angles: tuple[float, float] | None = None,
        across: tuple[float, float] | None = None,
        focus: float | None = None,
        group: int = 4,
        harmonic: bool = False,
        taper: float = 0.9,
        transmits: tuple[ArrayLike, ArrayLike] | None = None,
        gain: float | None = None,
        attenuation: float | None = None,
        dynamic_range: float = 60.0,
        model: str | Path | LineModel | None = None,
        policy: str | Policy = "information",
        seed: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.setup = setup = setup_of(
            probe=probe,
            sampling=sampling,
            shape=shape,
            depths=depths,
            angles=angles,
            across=across,
            focus=focus,
            group=group,
            harmonic=harmonic,
            taper=taper,
        )
        wish = checked(Spending, {"budget": budget, "waves": waves})
        self._preset = checked(
            Display, {"gain": gain, "attenuation": attenuation, "dynamic_range": dynamic_range}
        )
        self.shape, self.layout = setup.field.shape, setup.layout
        self.line_agent = LineAgent(
            self.shape, 1, group=setup.group, model=model, policy=policy, seed=seed, device=device
        )
        most_waves = wish.waves if isinstance(wish.waves, int) else wish.budget or USUAL_BUDGET
        most_waves *= wish.waves != "focused"
        if transmits is None:
            profiles = _designed(setup, most_waves)
        else:
            profiles = Profiles(setup, recorded(setup, *transmits, most_waves))
        self.catalogue, self.front_end = profiles.catalogue, FrontEnd(profiles, str(device))
        self._greys = Greys.of(setup, self._preset.dynamic_range)
        self._mixer = Mixer(profiles, self._greys, wish.waves)
        self.budget = wish.budget or min(USUAL_BUDGET, self._mixer.most or 1)
        self.reset()

    @property
    def budget(self) -> int:
        """Transmits a frame. Setting it changes the number from the next choice on."""
        return self._budget

    @budget.setter
    def budget(self, transmits: int) -> None:
        self._mixer.options(checked(Spending, {"budget": transmits, "waves": 0}).budget or 0)
        self._budget = int(transmits)

    @property
    def wave_counts(self) -> list[int]:
        """The numbers of wide waves that a frame may have."""
        return self._mixer.options(self.budget)

    @property
    def lines_in_reach(self) -> np.ndarray:
        """(line,): False for a line that lies in a gap between the `transmits`."""
        focused = self.front_end.profiles.focused
        return np.isin(np.arange(self.shape[1]), focused.lines if focused else range(self.shape[1]))

    def noise_floors(self) -> dict[str, np.ndarray]:
        """The noise at each depth, in dB from white, in a "focused" line and in a "wide" one."""
        profiles, factor = self.front_end.profiles, self.display.factor(self.setup)
        tables = {
            "focused": profiles.focused,
            "wide": profiles.compounds.get(max(self.wave_counts)),
        }
        return {
            kind: decibels(table.response.usual().noise * self.noise * factor)
            for kind, table in tables.items()
            if table and self.noise is not None
        }

    def reset(self) -> None:
        """Starts a new exam, in which the gain and the noise are found anew."""
        self.line_agent.reset()
        self.display, self.health = self._preset, Health(np.empty(0, int))
        self.noise: np.ndarray | None = None
        self._last = 0  # the wide waves of the last frame
        self._lasting = np.zeros(self.shape, np.float32)
        self._asked: tuple[np.ndarray, np.ndarray] | None = None  # wide, then focused

    @one_blas_thread()
    def act(self) -> Transmits:
        """The next frame's transmits. Until `perceive`, the answer stays the same."""
        if self._asked is None:
            waves = self._waves()
            wide = self.catalogue.compounds.get(waves, np.empty(0, int))
            self._asked = wide, self._aim(self.budget - waves)
        return self.catalogue.transmits(self.catalogue.numbers(*self._asked))

    def _waves(self) -> int:
        """How many of the next transmits should be wide."""
        if self.noise is None:
            return self._mixer.opening(self.budget)
        if len(self.health.faulty):  # a gap in the array lets in clutter, most for wide waves
            return self.wave_counts[0]
        forecast, floor = self.line_agent.forecast, self.noise * self.display.factor(self.setup)
        return self._mixer.best(self.budget, forecast.mean, forecast.variance, floor, self._last)

    def _aim(self, count: int) -> np.ndarray:
        """The focused transmits whose lines are nearest to those that the line agent asks for."""
        if count and count != self.line_agent.budget:
            self.line_agent.budget = count
        middles = self.line_agent.act().reshape(-1, self.setup.group).mean(1)[:count]
        distances = abs(middles[:, None] - self.catalogue.axes)
        chosen = np.empty(count, int)
        for n, distance in enumerate(distances):
            chosen[n] = distance.argmin()
            distances[:, chosen[n]] = np.inf
        return chosen

    @one_blas_thread()
    def perceive(self, echoes: ArrayLike) -> LineBelief:
        """Takes the channel data (sample, element, transmit) of the transmits that `act` gave.

        Real numbers are RF. Complex ones are IQ, demodulated at the probe's frequency. The belief's
        images are (depth, line) in [0, 1]. After an error the agent still awaits this frame.
        """
        if self._asked is None:
            raise TurnError("perceive() is out of turn: call act() first, once for each frame")
        parts, health = self.front_end(echoes, *self._asked)
        noise = self._noise_after(parts)
        display = self._display_for(parts, noise, self.display)
        waves = len(self._asked[0])
        if self.noise is None and len(parts) > 1:
            # These waves were fired blind. Where the noise is too much for them, they would only
            # teach the filter that faint tissue is dark.
            seen = self._compress(parts[1:], noise, display, self.line_agent.forecast.mean)[1].T
            floor = noise * display.factor(self.setup)
            if not (waves := self._mixer.best(self.budget, seen, np.ones_like(seen), floor, None)):
                parts = parts[1:]
        lines, grey, variance = self._compress(parts, noise, display, self.line_agent.forecast.mean)
        if health.clipped is not None:
            clipped = self.front_end.by_row(health.clipped)
            variance += np.minimum(CLIPPED_DEVIATION * clipped, 0.3) ** 2
        fresh = np.sqrt(FRESH * variance) * variance / (variance + STEADY**2)
        belief = self.line_agent.perceive(grey.T, lines, fresh.T)
        self.noise, self.display, self.health, self._asked = noise, display, health, None
        self._last = waves
        self._lasting[:, lines] = LASTING * variance.T  # a line's focused copy comes last, and wins
        return belief.widened(self._lasting.copy())

    def full_scan(self) -> Transmits:
        """The transmits of a conventional frame: the nearest focused one for every line.

        Where none of the `transmits` is focused, it is all the wide waves.
        """
        return self.catalogue.transmits(self.catalogue.numbers(*self.front_end.profiles.everything))

    def full_picture(self, echoes: ArrayLike) -> np.ndarray:
        """The conventional picture (depth, line) from the channel data of `full_scan()`.

        The belief is left alone. Display settings that are still open are taken from this picture
        and then kept, as when an operator sets the gain. A line that no transmit gives is black.
        """
        profiles = self.front_end.profiles
        parts, _ = self.front_end(echoes, *profiles.everything)
        noise = self.front_end.noise_by_row(parts[0].noise)
        self.display = self._preset = self._display_for(parts, noise, self.display)
        picture = np.zeros(self.shape, np.float32)
        lines, grey, _ = self._compress(parts, noise, self.display, picture)
        nearest_last = np.argsort(-profiles.offsets_of_everything)
        picture[:, lines[nearest_last]] = grey[nearest_last].T
        return picture

    def _compress(
        self, parts: list[Lines], noise: np.ndarray, display: Display, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lines (k,), and their grey levels and variances (k, depth)."""
        factor, measured = display.factor(self.setup), []
        for lines, power, response, clutter, _ in parts:
            floor = (response.noise * noise + clutter) * factor
            found = self._greys.measure(power * factor, floor, response.mismatch, expected.T[lines])
            measured.append([lines.ravel(), *(a.reshape(lines.size, -1) for a in found)])
        lines, grey, variance = map(np.concatenate, zip(*measured, strict=True))
        return lines, grey, variance

    def _noise_after(self, parts: list[Lines]) -> np.ndarray:
        """A wide wave's null beam can hold echo too, so focused lines are believed before it."""
        found = self.front_end.noise_by_row(parts[-1].noise)
        if self.noise is None:
            return found
        return NOISE_MEMORY * self.noise + (1 - NOISE_MEMORY) * found

    def _display_for(self, parts: list[Lines], noise: np.ndarray, display: Display) -> Display:
        if self._preset.gain is not None and display.attenuation is not None:
            return display
        part = parts[-1]  # the focused lines, if there are any
        power, floor = (a.reshape(-1, self.shape[0]) for a in (part.power, part.response.noise))
        return display.fitted(self.setup, power, floor * noise)


@lru_cache(2)
def _designed(setup: Setup, most_waves: int) -> Profiles:
    return Profiles(setup, design(setup, most_waves))
