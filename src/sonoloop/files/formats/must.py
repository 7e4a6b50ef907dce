"""Channel data in a MATLAB file, laid out as the MUST toolbox does."""

from pathlib import Path
from typing import Any

import numpy as np

from sonoloop.acoustics.channel_data import ChannelData
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.formats.matlab import load_variables

AXES = "(sample, element, transmit or pulse[, frame])"


def read_must(path: Path) -> ChannelData:
    """A .mat with `RF` (or `IQ`) and the struct `param`.

    `param.TXdelay` has a row for each transmit. With one row, the third axis of `RF` is time.
    """
    with blaming(path, "a MATLAB file"):
        variables = _present(load_variables(path))
        signals = variables.get("rf", variables.get("iq"))
        if signals is None or not isinstance(variables.get("param"), dict):
            raise InputError(f"it needs the variables RF {AXES} and param")
        param = _present(variables["param"])
        echoes = np.stack(signals, 2) if _is_cell(signals) else np.asarray(signals)
        if not 2 <= echoes.ndim <= 4:
            raise InputError(f"RF must be {AXES}, not {echoes.shape}")
        samples, elements = echoes.shape[:2]
        if _number(param, "Nelements", elements) != elements:
            raise InputError(f"RF has {elements} elements on its second axis, and param differs")
        delays = _rows(param, "TXdelay", elements, 0)
        gains = _rows(param, "TXapodization", elements, 1)
        if len(gains) not in (1, len(delays)):
            raise InputError("param.TXapodization needs one row, or as many as param.TXdelay")
        if (len(delays) > 1 or echoes.ndim == 4) and echoes.shape[2:3] != (len(delays),):
            raise InputError(f"param.TXdelay has {len(delays)} rows, but RF is {echoes.shape}")
        frequency = _number(param, "fc")
        band = _number(param, "bandwidth") / 100 if "bandwidth" in param else None
        probe = Probe(
            elements,
            _number(param, "pitch"),
            frequency,
            _number(param, "c", Probe.speed),
            _number(param, "radius", np.inf),
            band or Probe.bandwidth,
        )
        period = _number(param, "PRP") if "prp" in param else None
        return ChannelData(
            echoes.reshape(samples, elements, len(delays), -1),
            probe,
            Sampling(_number(param, "fs"), _number(param, "t0", 0.0), samples),
            delays,
            np.broadcast_to(gains, delays.shape),
            _number(param, "PRF") if "prf" in param else period and 1 / period,
            band and band * frequency,
        ).checked()


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """By lower-case name, as MUST ignores case, and without [], which means absent."""
    return {k.lower(): v for k, v in fields.items() if getattr(v, "size", 1) and v is not None}


def _is_cell(value: Any) -> bool:
    return isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object)


def _number(param: dict[str, Any], name: str, default: float | None = None) -> float:
    """One positive number. Only t0 may be 0 or less, and only the radius infinite."""
    value = np.asarray(param.get(name.lower(), default))
    if value.dtype.kind not in "iuf" or (value != value.flat[0]).any():
        raise InputError(f"param.{name} is missing, or is not one number")
    number = float(value.flat[0])
    if not (number > 0 or name == "t0") or not (np.isfinite(number) or name == "radius"):
        raise InputError(f"param.{name} must be a positive number, not {number:g}")
    return number


def _rows(param: dict[str, Any], name: str, elements: int, default: float) -> np.ndarray:
    """(transmit, element). A column for each transmit is taken too, where that is unambiguous."""
    given = param.get(name.lower(), np.full(elements, default))
    rows = np.atleast_2d(np.stack(given) if _is_cell(given) else given).astype(float)
    if rows.ndim != 2 or elements not in rows.shape:
        raise InputError(f"RF has {elements} elements on its second axis, and param.{name} differs")
    return rows if rows.shape[1] == elements else rows.T
