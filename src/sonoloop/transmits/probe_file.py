"""A scanner's probe, clock and picture, in TOML."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.settings import read_settings
from sonoloop.settings import checked

PROBE = [field.name for field in fields(Probe)]
CLOCK = {"sample_rate": "rate", "first_sample": "start", "samples": "count"}
PICTURE = ["shape", "depths", "angles", "across", "focus", "group", "harmonic", "taper", "waves"]
DISPLAY = ["gain", "attenuation", "dynamic_range"]


def read_probe(path: str | Path, clock: bool = True) -> dict[str, Any]:
    """The arguments of a `TransmitAgent` that the file `path` gives.

    The probe and the clock are in SI units, and the rest as the agent takes them. Without `clock`
    the file need not say how the echoes are sampled, as a simulator chooses that itself.
    """
    given = read_settings(Path(path), [*PROBE, *CLOCK, *PICTURE, *DISPLAY])
    with blaming(Path(path), "a probe file"):
        needed = ["elements", "pitch", "frequency"] + ["sample_rate", "samples"] * clock
        if missing := [name for name in needed if name not in given]:
            raise InputError(f"it must give {', '.join(missing)}")
        settings = {name: given[name] for name in (*PICTURE, *DISPLAY) if name in given}
        settings["probe"] = checked(Probe, {name: given[name] for name in PROBE if name in given})
        settings["probe"].check()
        if clock:
            times = {field: given.get(name, 0) for name, field in CLOCK.items()}
            settings["sampling"] = checked(Sampling, times)
        return settings
