"""The inner loops of delay-and-sum, compiled by Numba at first use and cached on disk.

Delays are worked out as they are needed, so new pixels or a new transmit cost no set-up. Complex
samples are pairs of float32. `beamforming.py` is the interface to all of this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np

from sonoloop.acoustics.blocks import BLOCK, add_scaled, load_block, store_complex, zero_block

F = TypeVar("F", bound=Callable[..., Any])

PIXELS_AT_ONCE = 512  # their delays stay in the first-level cache
ENSEMBLE_PIXELS = 64  # for an ensemble, whose delays are kept for every element at once
ENSEMBLE_ELEMENTS = 16  # the samples of so many stay in the first-level cache
ONE, HALF, TINY = np.float32(1), np.float32(0.5), np.float32(1e-12)
# Least-squares fits of sin(pi t) / t and cos(pi t) in powers of t^2, for t within 1/2 of 0.
SINE = tuple(np.float32(c) for c in (3.1415926, -5.1677101, 2.5500774, -0.59829041, 0.07765591))
COSINE = tuple(np.float32(c) for c in (0.99999995, -4.9347929, 4.0584119, -1.3318802, 0.21969679))


class Aperture(NamedTuple):
    """A receiving array and its clock, in float32."""

    x: np.ndarray  # (element,), metres
    z: np.ndarray
    sine: np.ndarray  # of the angle in which each element faces
    cosine: np.ndarray
    gain: np.ndarray
    samples_a_metre: np.float32  # of the path there and back
    cycles_a_metre: np.float32
    first_sample: np.float32  # the time of sample 0, in samples
    last_sample: np.float32
    narrowness: np.float32  # twice the f-number
    taper: np.float32  # by how much an element's weight has fallen where it stops listening


def _compiled(function: F) -> F:
    options: Any = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}
    return cast(F, numba.njit(**options)(function))


@_compiled
def _turn(cycles: np.float32) -> tuple[np.float32, np.float32]:
    """The cosine and sine of a phase, from those of half of it. Unlike libm's, this vectorises."""
    t = cycles - np.floor(cycles + HALF)
    u = t * t
    sine = t * (SINE[0] + u * (SINE[1] + u * (SINE[2] + u * (SINE[3] + u * SINE[4]))))
    cosine = COSINE[0] + u * (COSINE[1] + u * (COSINE[2] + u * (COSINE[3] + u * COSINE[4])))
    return cosine * cosine - sine * sine, (sine + sine) * cosine


@_compiled
def _taps(
    aperture: Aperture, element: int, x: np.ndarray, z: np.ndarray, outward: np.ndarray, taps: Any
) -> bool:
    """Where one element hears each pixel, which the transmit reaches after `outward` metres.

    Fills `taps`: the sample before the echo, the share of the sample after it, and the weight's
    real and imaginary parts. Returns whether the element hears any of the pixels.
    """
    before, share, real, imaginary = taps
    own_x, own_z, gain = aperture.x[element], aperture.z[element], aperture.gain[element]
    sine, cosine = aperture.sine[element], aperture.cosine[element]
    heard = np.int32(0)
    for p in range(len(x)):
        across, down = x[p] - own_x, z[p] - own_z
        path = outward[p] + np.sqrt(across * across + down * down)
        place = path * aperture.samples_a_metre - aperture.first_sample
        aside = aperture.narrowness * abs(across * cosine - down * sine)
        aside /= max(across * sine + down * cosine, TINY)
        used = (place >= 0) & (place < aperture.last_sample) & (aside <= ONE)
        weight = gain * (ONE - aperture.taper * aside * aside) if used else np.float32(0)
        place = place if used else np.float32(0)
        whole = np.floor(place)
        before[p], share[p] = np.uint32(np.int32(whole)), place - whole
        turn = _turn(path * aperture.cycles_a_metre)
        real[p], imaginary[p] = weight * turn[0], weight * turn[1]
        heard = np.int32(heard | np.int32(used))
    return bool(heard)


@_compiled
def _new_taps(shape: Any) -> Any:
    parts = np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(shape, np.float32)
    return (np.empty(shape, np.uint32), *parts)


@_compiled
def sum_once(
    aperture: Aperture,
    iq: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
    outward: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Adds `iq` (element, sample) at the pixels to `sums` (even or odd element, I or Q, pixel)."""
    taps = before, share, real, imaginary = _new_taps(PIXELS_AT_ONCE)
    early, late = np.empty(PIXELS_AT_ONCE, np.uint64), np.empty(PIXELS_AT_ONCE, np.uint64)
    a, b = early.view(np.float32), late.view(np.float32)
    samples = iq.view(np.uint64)  # so that I and Q are fetched together
    for start in range(0, len(x), PIXELS_AT_ONCE):
        stop = min(start + PIXELS_AT_ONCE, len(x))
        xs, zs, paths = x[start:stop], z[start:stop], outward[start:stop]
        for element in range(len(iq)):
            if not _taps(aperture, element, xs, zs, paths, taps):
                continue
            trace, next_ones = samples[element], samples[element, 1:]
            for p in range(len(xs)):
                early[p], late[p] = trace[before[p]], next_ones[before[p]]
            sum_i, sum_q = sums[element % 2, 0, start:stop], sums[element % 2, 1, start:stop]
            for p in range(len(xs)):
                i = a[2 * p] + share[p] * (b[2 * p] - a[2 * p])
                q = a[2 * p + 1] + share[p] * (b[2 * p + 1] - a[2 * p + 1])
                sum_i[p] += i * real[p] - q * imaginary[p]
                sum_q[p] += i * imaginary[p] + q * real[p]


@_compiled
def spread_once(
    aperture: Aperture,
    amplitude: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
    outward: np.ndarray,
    iq: np.ndarray,
) -> None:
    """The transpose of `sum_once`: adds each pixel's complex `amplitude` to `iq`."""
    taps = before, share, real, imaginary = _new_taps(PIXELS_AT_ONCE)
    early, late = np.empty(PIXELS_AT_ONCE, np.complex64), np.empty(PIXELS_AT_ONCE, np.complex64)
    a, b = early.view(np.float32), late.view(np.float32)
    for start in range(0, len(x), PIXELS_AT_ONCE):
        stop = min(start + PIXELS_AT_ONCE, len(x))
        xs, zs, paths = x[start:stop], z[start:stop], outward[start:stop]
        given = amplitude[start:stop].view(np.float32)
        for element in range(len(iq)):
            if not _taps(aperture, element, xs, zs, paths, taps):
                continue
            for p in range(len(xs)):
                i = given[2 * p] * real[p] + given[2 * p + 1] * imaginary[p]
                q = given[2 * p + 1] * real[p] - given[2 * p] * imaginary[p]
                a[2 * p], a[2 * p + 1] = i - share[p] * i, q - share[p] * q
                b[2 * p], b[2 * p + 1] = share[p] * i, share[p] * q
            trace, next_ones = iq[element], iq[element, 1:]
            for p in range(len(xs)):
                trace[before[p]] += early[p]
                next_ones[before[p]] += late[p]


@_compiled
def sum_ensemble(
    aperture: Aperture,
    iq: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
    outward: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """Fills `pixels` (pixel, 2 x pulse) from `iq` (sample, element, 2 x pulse, at least BLOCK)."""
    elements, floats = iq.shape[1:]
    values, one_sample = iq.reshape(-1), elements * floats
    before, share, real, imaginary = _new_taps((elements, ENSEMBLE_PIXELS))
    hearing = np.empty(elements, np.intp)
    for start in range(0, len(x), ENSEMBLE_PIXELS):
        stop, count = min(start + ENSEMBLE_PIXELS, len(x)), 0
        xs, zs, paths = x[start:stop], z[start:stop], outward[start:stop]
        for element in range(elements):
            hearing[count] = element
            taps = before[count], share[count], real[count], imaginary[count]
            count += _taps(aperture, element, xs, zs, paths, taps)
        for block in range(0, floats, BLOCK):
            first = min(block, floats - BLOCK)  # the last block may overlap the one before it
            for group in range(0, max(count, 1), ENSEMBLE_ELEMENTS):
                for p in range(len(xs)):
                    place = (start + p) * floats + first
                    by_real = load_block(pixels, place) if group else zero_block()
                    by_imaginary = zero_block()
                    for n in range(group, min(group + ENSEMBLE_ELEMENTS, count)):
                        m = np.uint64(n)
                        at = before[m, p] * one_sample + hearing[m] * floats + first
                        echo = add_scaled(zero_block(), ONE - share[m, p], load_block(values, at))
                        echo = add_scaled(echo, share[m, p], load_block(values, at + one_sample))
                        by_real = add_scaled(by_real, real[m, p], echo)
                        by_imaginary = add_scaled(by_imaginary, imaginary[m, p], echo)
                    store_complex(pixels, place, by_real, by_imaginary)


@_compiled
def noise_gain(aperture: Aperture, x: np.ndarray, z: np.ndarray, outward: np.ndarray) -> np.ndarray:
    """The sum of each pixel's squared weights."""
    taps = _, share, real, imaginary = _new_taps(len(x))
    total = np.zeros(len(x))
    for element in range(len(aperture.x)):
        _taps(aperture, element, x, z, outward, taps)
        for p in range(len(x)):
            total[p] += (real[p] ** 2 + imaginary[p] ** 2) * (share[p] ** 2 + (1 - share[p]) ** 2)
    return total


@_compiled
def shortest_path(sources: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """To each pixel from any of `sources`, whose rows are (x, z, the path already travelled)."""
    shortest = np.full(len(x), np.float32(1e30))
    for n in range(len(sources)):
        own_x, own_z, travelled = sources[n, 0], sources[n, 1], sources[n, 2]
        for p in range(len(x)):
            across, down = x[p] - own_x, z[p] - own_z
            shortest[p] = min(shortest[p], travelled + np.sqrt(across * across + down * down))
    return shortest
