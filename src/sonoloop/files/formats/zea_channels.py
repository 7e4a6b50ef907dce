"""The `raw_data` of a zea file: channel data (frame, transmit, sample, channel, RF or I and Q)."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sonoloop.acoustics.channel_data import ChannelData
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.formats.hdf5 import members, readable
from sonoloop.files.pixels import check_bytes

WAVEFORM_RATE = 250e6  # at which zea keeps Verasonics' waveforms
MISPLACED = 0.1  # wavelengths by which an element may be off an even line or arc
HARMONIC = 1.5  # demodulation at more than this times the transmit's frequency


def read_zea_channels(path: Path) -> ChannelData:
    """The channel data and scan parameters of a file's one track, or of an older file's root."""
    with blaming(path, "a zea file"), h5py.File(path) as file:
        tracks = [file["tracks"][name] for name in file.get("tracks", ())] or [file]
        tracks = [track for track in tracks if "data/raw_data" in track and "scan" in track]
        if len(tracks) != 1:
            raise InputError(f"it needs one track with raw_data and scan, and has {len(tracks)}")
        raw = readable(members(tracks[0]["data"])["raw_data"])
        if raw.ndim != 5 or raw.shape[4] not in (1, 2) or not raw.size:
            raise InputError("raw_data must be (frame, transmit, sample, element, 1 or 2)")
        given = members(tracks[0]["scan"]) | (members(file["probe"]) if "probe" in file else {})
        sent = _one(given, "center_frequency")
        frequency = _one(given, "demodulation_frequency", sent) or sent  # older RF files say 0
        probe = _probe(given, frequency)
        transmits, samples = raw.shape[1:3]
        delays = _array(given, "t0_delays", (transmits, probe.elements))
        gains = _array(given, "tx_apodizations", delays.shape, 1)
        # Each transmit's record has its own clock. Moving its delays puts all on the earliest.
        late = _time_to_peak(given, sent) + _lens_delay(given, probe.speed)
        starts = _array(given, "initial_times", (transmits,), 0) - late
        sampling = Sampling(_one(given, "sampling_frequency"), float(starts.min()), samples)
        check_bytes(raw.size * raw.dtype.itemsize * raw.shape[4] * probe.elements / raw.shape[3])
        echoes = _by_element(raw[()], given, probe.elements)
        period = np.median(_array(given, "time_to_next_transmit", None, 0))
        return ChannelData(
            echoes.transpose(2, 3, 1, 0),
            probe,
            sampling,
            delays - (starts - starts.min())[:, None],
            gains,
            rate=float(1 / period) if period > 0 else None,
            harmonic=frequency > HARMONIC * sent,
        ).checked()


def _array(
    given: dict[str, Any], name: str, shape: tuple[int, ...] | None, default: float | None = None
) -> np.ndarray:
    if not isinstance(given.get(name), h5py.Dataset):
        if default is None:
            raise InputError(f"its scan parameters lack {name}")
        return np.full(shape or (), float(default))
    if shape is not None and given[name].shape != shape:
        raise InputError(f"its {name} must have shape {shape}, not {given[name].shape}")
    check_bytes(8 * given[name].size)
    return np.asarray(readable(given[name])[()], float)


def _one(given: dict[str, Any], name: str, default: float | None = None) -> float:
    values = _array(given, name, None, default)
    if not np.isfinite(values).all() or np.ptp(values) > 1e-6 * abs(values).max():
        raise InputError(f"its {name} must be one number, the same for every transmit")
    return float(values.flat[0])


def _probe(given: dict[str, Any], frequency: float) -> Probe:
    """The flat or convex array whose elements lie where the file says."""
    places = _array(given, "probe_geometry", None)
    if places.ndim != 2 or places.shape[1] != 3 or len(places) < 3:
        raise InputError("its probe_geometry must be (element, 3)")
    places = places - places.mean(0)
    pitch = float(np.linalg.norm(np.diff(places, axis=0), axis=1).mean())
    band = _one(given, "probe_bandwidth_percent", _one(given, "bandwidth_percent", 0)) / 100
    probe = Probe(len(places), pitch, frequency, _one(given, "sound_speed", Probe.speed))
    probe = replace(probe, bandwidth=band if 0 < band < 1.5 else Probe.bandwidth)
    probe.check()
    first, last = places[1] - places[0], places[-1] - places[-2]
    turn = (np.arctan2(first[2], first[0]) - np.arctan2(last[2], last[0])) / (len(places) - 2)
    if np.ptp(places[:, 2]) > MISPLACED * probe.wavelength and turn > 0:
        probe = replace(probe, radius=float(pitch / 2 / np.sin(turn / 2)))
    even = np.stack([probe.positions, 0 * probe.depths, probe.depths - probe.depths.mean()], 1)
    if not abs(places - even).max() <= MISPLACED * probe.wavelength:
        raise InputError("its elements must lie evenly along one line or arc, from left to right")
    return probe


def _time_to_peak(given: dict[str, Any], frequency: float) -> np.ndarray | float:
    """From the start of a pulse to its peak. If that is not known, zea takes one cycle."""
    if not isinstance(given.get("waveforms_two_way"), h5py.Dataset):
        return 1 / frequency
    from scipy.signal import hilbert

    return abs(hilbert(_array(given, "waveforms_two_way", None))).argmax(-1) / WAVEFORM_RATE


def _lens_delay(given: dict[str, Any], speed: float) -> float:
    """How much longer sound takes through the lens and back than through as much tissue."""
    thickness, lens_speed = _one(given, "lens_thickness", 0), _one(given, "lens_sound_speed", speed)
    if thickness < 0 or lens_speed <= 0:
        raise InputError("its lens_thickness and lens_sound_speed must be positive")
    return 2 * thickness * (1 / lens_speed - 1 / speed)


def _by_element(raw: np.ndarray, given: dict[str, Any], elements: int) -> np.ndarray:
    """(frame, transmit, sample, element). An element that did not receive is silent."""
    values = raw[..., 0] if raw.shape[4] == 1 else raw.astype("f", copy=False).view("F")[..., 0]
    if "rx_aperture_indices" not in given:
        if values.shape[3] != elements:
            raise InputError(f"raw_data has {values.shape[3]} channels for {elements} elements")
        return values
    heard = _array(given, "rx_aperture_indices", values.shape[1::2]).astype(int)
    if not 0 <= heard.min() <= heard.max() < elements:
        raise InputError("its rx_aperture_indices name elements that the probe does not have")
    spread = np.zeros((*values.shape[:3], elements), values.dtype)
    np.put_along_axis(spread, heard[None, :, None], values, 3)
    return spread
