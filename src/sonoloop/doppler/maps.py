"""Power and colour Doppler of a recorded plane-wave ensemble."""

from typing import NamedTuple

import numpy as np

from sonoloop.acoustics.beamforming import Beamformer, demodulate, first_arrival
from sonoloop.acoustics.flow import colour_doppler, power_doppler, wall_filter
from sonoloop.files.doppler import ChannelData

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
    probe, sampling = data.probe, data.sampling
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
    arrival = first_arrival(probe, data.delays, *grid)
    beamform = Beamformer(probe, sampling, grid[0], grid[1], arrival, F_NUMBER, device)
    iq = beamform(demodulate(data.rf, sampling, probe.frequency, data.bandwidth))
    moving = wall_filter(iq, data.rate, WALL_SHARE * data.rate)
    velocity = colour_doppler(moving, data.rate, probe.wavelength, window=5)
    nyquist = data.rate * probe.wavelength / 4
    return DopplerMap(x, z, power_doppler(iq), power_doppler(moving), velocity, nyquist)
