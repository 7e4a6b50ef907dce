"""How a simulated fetus moves, and how its heart rate varies. Times are in seconds."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

TRACE_RATE = 4.0  # heart-rate values a second
LIMIT = 25.0  # degrees to either side
TICK, JUMP_EVERY = 4 / 3, 60  # the stepwise heart moves once a tick, and jumps every so many
KICKS_APART = 80.0  # seconds, on average: as often as the stepwise heart jumps

Path = Callable[[np.ndarray], np.ndarray]
"""The heart's angle in degrees, at each time."""


def stepwise(seconds: float, rng: np.random.Generator) -> Path:
    """The benchmark's motion: still within a tick, with a drift between ticks, and rare jumps."""
    angle, velocity, path = rng.uniform(-20, 20), 0.0, []
    for tick in range(int(np.ceil(seconds / TICK - 1e-6))):
        if tick and tick % JUMP_EVERY == 0:
            jump = rng.choice([-1, 1]) * rng.uniform(8, 15)
            angle += jump if abs(angle + jump) <= LIMIT else -jump
        path.append(angle)
        velocity = 0.9 * velocity + rng.normal(0, 0.15)
        if abs(angle := angle + velocity) > LIMIT:
            angle, velocity = np.sign(angle) * 2 * LIMIT - angle, -velocity
    return lambda time: np.take(path, (time / TICK).astype(int), mode="clip")


def restless(seconds: float, rng: np.random.Generator) -> Path:
    """Never still: it rolls slowly, rocks as the mother breathes, and kicks at random times."""
    periods = np.array([rng.uniform(3, 5), rng.uniform(15, 30), rng.uniform(60, 120)])
    swings, phases = np.array([0.5, 1.0, 3.0]), rng.uniform(0, 2 * np.pi, 3)
    kicks = np.sort(rng.uniform(0, seconds, rng.poisson(seconds / KICKS_APART)))
    places, reach = [rng.uniform(-20, 20)], LIMIT - swings.sum()
    for _ in kicks:
        kick = rng.choice([-1, 1]) * rng.uniform(4, 16)
        places.append(places[-1] + (kick if abs(places[-1] + kick) <= reach else -kick))
    durations = rng.uniform(0.3, 2, len(kicks))

    def path(time: np.ndarray) -> np.ndarray:
        sway = np.sin(2 * np.pi * time[..., None] / periods + phases) @ swings
        done = expit(8 * (time[..., None] - kicks) / durations)
        return places[0] + sway + done @ np.diff(places)

    return path


MOTIONS = {"stepwise": stepwise, "restless": restless}


def breathing(time: np.ndarray) -> np.ndarray:
    """How far tissue has moved, in metres, if it moves at up to 1 m/s. A breath takes 3.6 s."""
    pace = 2 * np.pi / 3.6
    return (np.sin(pace * time) + 0.2 * np.sin(2 * pace * time)) / (1.4 * pace)


def synthetic_trace(seconds: float, rng: np.random.Generator) -> np.ndarray:
    """A fetal heart rate at `TRACE_RATE`: a baseline, variability, accelerations and dips."""
    time = np.arange(0, seconds + 1, 1 / TRACE_RATE)
    bpm = np.full(len(time), rng.uniform(125, 170))
    for period in np.geomspace(3, 90, 8):
        bpm += rng.normal(0, 0.8 * period**0.3) * np.sin(2 * np.pi * (time / period + rng.random()))
    for middle in rng.uniform(0, seconds, rng.poisson(seconds / 90)):
        bpm += rng.uniform(-50, 25) * np.exp(-0.5 * ((time - middle) / rng.uniform(4, 14)) ** 2)
    return bpm.clip(65, 220)


class Pulse:
    """Counts the beats of a heart whose rate is `trace`, in bpm at `TRACE_RATE`."""

    def __init__(self, trace: np.ndarray, rng: np.random.Generator) -> None:
        self._time = np.arange(len(trace)) / TRACE_RATE
        between = (trace[:-1] + trace[1:]) / (2 * 60 * TRACE_RATE)
        self._beats = rng.random() + np.r_[0, np.cumsum(between)]
        starts = np.interp(np.arange(int(self._beats[-1]) + 1), self._beats, self._time)
        self.periods = 60 / np.interp(starts, self._time, trace)  # of each beat

    def beats(self, time: np.ndarray) -> np.ndarray:
        """The number of beats so far, with its fraction."""
        return np.interp(time, self._time, self._beats)

    def bpm(self, start: float, end: float) -> float:
        """The mean rate between two times."""
        times = np.array([max(start, 0), end])
        return float(60 * np.diff(self.beats(times))[0] / np.diff(times)[0])
