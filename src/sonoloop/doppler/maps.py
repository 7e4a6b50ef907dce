"""Power and colour Doppler of a recorded plane-wave ensemble."""

from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.beamforming import Beamformer, first_arrival
from sonoloop.acoustics.channel_data import ChannelData
from sonoloop.acoustics.flow import colour_doppler, power_doppler, wall_filter
from sonoloop.acoustics.wavefronts import fit_wavefront
from sonoloop.errors import InputError

F_NUMBER = 1.0
MOST_PIXELS = 256  # a side
WALL_SHARE = 0.01  # of the pulse rate


class DopplerMap(NamedTuple):
    x: np.ndarray  # (column,), metres
    z: np.ndarray  # (row,)
    echo: np.ndarray  # power before the wall filter
    power: np.ndarray
    velocity: np.ndarray  # towards the probe, m/s
    nyquist: float


def doppler_map(data: ChannelData, device: str = "cpu") -> DopplerMap:
    """The map of one plane or diverging transmit that was fired again and again."""
    probe, sampling, (transmits, pulses) = data.probe, data.sampling, data.echoes.shape[2:]
    front = fit_wavefront(probe, data.delays[0])
    if transmits > 1 or (front and front.kind(probe) == "focused"):
        what = f"it has {transmits} different transmits" if transmits > 1 else "it is focused"
        raise InputError(f"a map needs one plane or diverging wave, and {what}: try sonoloop scan")
    if pulses < 3:
        raise InputError("a map needs RF of (sample, element, pulse), with at least three pulses")
    if data.rate is None:
        raise InputError("a map needs the pulse rate: param.PRF or param.PRP is missing")
    x, z = (
        np.linspace(
            first, last, int(np.clip(2 * (last - first) / probe.wavelength, 2, MOST_PIXELS))
        )
        for first, last in (
            probe.positions[[0, -1]],
            sampling.times[[0, -1]].clip(0) * probe.speed / 2,
        )
    )
    grid = np.meshgrid(x, z)
    arrival = first_arrival(probe, data.delays[0], *grid)
    beamform = Beamformer(probe, sampling, grid[0], grid[1], arrival, F_NUMBER, device)
    iq = beamform(data.ensemble())
    moving = wall_filter(iq, data.rate, WALL_SHARE * data.rate)
    velocity = colour_doppler(moving, data.rate, probe.wavelength, window=5)
    nyquist = data.rate * probe.wavelength / 4
    return DopplerMap(x, z, power_doppler(iq), power_doppler(moving), velocity, nyquist)
