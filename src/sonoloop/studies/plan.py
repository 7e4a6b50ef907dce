"""A study's file: which recordings, models, policies, budgets and seeds to cross."""

import json
from dataclasses import dataclass
from glob import escape, glob
from hashlib import file_digest, sha256
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from sonoloop import __version__
from sonoloop.errors import InputError
from sonoloop.files.collection import list_files
from sonoloop.files.settings import read_settings
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.models.catalogue import MODEL_NAMES as MODELS

MOST_CELLS = 1_000_000
LISTS: dict[str, tuple[type, list[Any]]] = {
    "files": (str, []),
    "models": (str, ["neural"]),
    "policies": (str, ["information", "golden", "random"]),
    "budgets": (int, [7]),
    "seeds": (int, [0]),
    "shape": (int, [112, 112]),
}
SINGLES = {"geometry": str, "axes": str, "frames": int, "names": bool}


class Cell(NamedTuple):
    """One run. `key` changes with anything that could change its result."""

    key: str
    file: Path
    model: str
    policy: str
    budget: int
    seed: int
    reading: tuple[
        tuple[int, int], str | None, str | None, int | None
    ]  # shape, geometry, axes, frames


@dataclass(frozen=True)
class Study:
    cells: list[Cell]
    labels: dict[Path, str]  # what the outputs call each recording


def _checked(path: Path) -> dict[str, Any]:
    given = read_settings(path, [*LISTS, *SINGLES])
    for name, (kind, default) in LISTS.items():
        value = given.get(name, default)
        values = value if isinstance(value, list) else [value]
        if not values or any(type(x) is not kind for x in values):
            raise InputError(
                f"{path}: {name} must be a list of {'text' if kind is str else 'whole numbers'}"
            )
        given[name] = tuple(values if name == "shape" else dict.fromkeys(values))
    for name, kind in SINGLES.items():
        if name in given and type(given[name]) is not kind:
            raise InputError(f"{path}: {name} must be of type {kind.__name__}")
    if min(given["seeds"]) < 0 or given.get("frames", 1) < 1 or min(given["shape"]) < 8:
        raise InputError(f"{path}: seeds start at 0, frames at 1, and shape at 8")
    return given


def _recordings(patterns: tuple[str, ...], home: Path) -> list[Path]:
    files: list[Path] = []
    for text in patterns:
        pattern = Path(text.replace("\\", "/")).expanduser()
        if (home / pattern).exists():
            files += list_files([home / pattern])
        elif escape(text) == text:
            files.append(home / pattern)  # its absence is that file's error, not the study's
        elif found := sorted(glob(str(pattern), root_dir=home, recursive=True)):  # noqa: PTH207
            files += [home / name for name in found]
        else:
            raise InputError(f"no file matches {text!r} in {home}")
    return list(dict.fromkeys(files))


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()
    except OSError:  # a folder of frames, or a file that will fail in its own cells
        return str([(p.name, p.stat().st_mtime_ns) for p in sorted(path.glob("*"))] or path)


def read_study(path: Path, device: str = "cpu") -> Study:
    """Paths are relative to the study's file."""
    given, home = _checked(path), path.resolve().parent
    files = _recordings(given["files"], home)
    models = [
        name if name in MODELS or not Path(name).suffix else str(home / name)
        for name in given["models"]
    ]
    grid = files, models, given["policies"], given["budgets"], given["seeds"]
    if len(files) * len(models) * len(grid[2]) * len(grid[3]) * len(grid[4]) > MOST_CELLS:
        raise InputError(f"{path}: the study has more than {MOST_CELLS} runs")
    for name, values in zip(("model", "policy", "budget"), grid[1:4], strict=True):
        for value in values:  # so that a misspelling stops the study now, and not every run later
            options: dict[str, Any] = {"model": "interpolate", name: value}
            LineAgent(given["shape"], device=device, **options)
    reading = given["shape"], given.get("geometry"), given.get("axes"), given.get("frames")
    digests = {
        source: _digest(Path(source)) for source in (*files, *models) if source not in MODELS
    }
    cells = []
    for file, model, policy, budget, seed in product(*grid):
        facts = [
            __version__,
            digests[file],
            digests.get(model, model),
            policy,
            budget,
            seed,
            reading,
        ]
        cells.append(
            Cell(
                sha256(json.dumps(facts).encode()).hexdigest()[:24],
                file,
                model,
                policy,
                budget,
                seed,
                reading,
            )
        )
    named = given.get("names", False)
    return Study(
        cells,
        {
            file: str(file.relative_to(home) if file.is_relative_to(home) else file)
            if named
            else f"recording {n}"
            for n, file in enumerate(files, 1)
        },
    )
