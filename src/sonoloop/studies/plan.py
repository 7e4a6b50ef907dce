"""A study as a list of runs, each with a key under which its result can be kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from glob import escape, glob
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

import sonoloop
from sonoloop.errors import InputError
from sonoloop.files.cine import source_files
from sonoloop.files.collection import list_files
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.evaluation.metrics import Metric
from sonoloop.lines.models.catalogue import names_weights
from sonoloop.lines.specification import AgentSpec
from sonoloop.networks.storage import read_model
from sonoloop.plugins import import_object, names_code
from sonoloop.studies.code import Sources, code_digest, folder_digest, local_sources
from sonoloop.studies.settings import StudySettings, listed, study_settings

MOST_CELLS = 1_000_000
PART_LISTS = ("models", "policies", "tasks", "metrics")


class Parts(NamedTuple):
    """Where the user's own parts come from: modules, or objects that a Python caller gave."""

    sources: Sources
    objects: Mapping[str, Any]

    def agent(self, spec: AgentSpec, geometry: Any = None) -> LineAgent:
        return LineAgent.from_spec(spec, self.sources.install(), geometry, self.objects)

    def metrics(self, names: tuple[str, ...]) -> dict[str, Metric]:
        home = self.sources.install()
        return {name: self.objects.get(name) or import_object(name, home) for name in names}


class Cell(NamedTuple):
    """One run. `key` changes with anything that could change its result."""

    key: str
    file: Path
    content: str  # a digest of the file, and of any that it refers to
    agent: AgentSpec
    storable: bool  # not if it uses a Python object, whose code no key can cover
    lasting: bool  # not if it uses the user's code, which may read files that no key covers


@dataclass(frozen=True)
class Study:
    settings: StudySettings
    parts: Parts
    cells: list[Cell]
    labels: dict[Path, str]  # what the outputs call each recording


def plan_study(given: Mapping[str, Any], home: Path, device: str = "cpu") -> Study:
    """The runs that the settings `given` ask for. Paths and modules are relative to `home`."""
    objects: dict[str, Any] = {}
    named = {
        key: [_name(x, objects) for x in listed(key, given[key])]
        for key in given.keys() & PART_LISTS
    }
    settings = study_settings({**given, **named})
    if min(settings.shape) < 8:
        raise InputError("each side of shape must be at least 8")
    files = _recordings(settings.files, home)
    if len(files) * settings.runs_a_file > MOST_CELLS:
        raise InputError(f"the study has more than {MOST_CELLS} runs")
    every_part = [name for key in PART_LISTS for name in getattr(settings, key)]
    parts = Parts(local_sources(filter(names_code, every_part), home), objects)
    specs = [_located(spec, settings, home, objects) for spec in settings.agents(device)]
    # So that a misspelling stops the study now, and not every run later.
    parts.metrics(settings.metrics)
    for spec in {(x.model, x.policy, x.task): x for x in specs}.values():
        parts.agent(replace(spec, device="cpu"))

    @cache
    def digest(part: str) -> str:
        if names_code(part):
            return code_digest([part], home)
        return _content_digest([Path(part)]) if Path(part).is_absolute() else part

    ours = folder_digest(Path(sonoloop.__file__).parent, (".py", ".safetensors"))
    reading = settings.geometry, settings.axes, settings.frames, settings.metrics
    cells = []
    for file in files:
        content = _recording_digest(file)
        for spec in specs:
            used = [*filter(None, (spec.model, spec.policy, spec.task)), *settings.metrics]
            agent = replace(spec, model=Path(spec.model_name).name)  # so that a study can be moved
            facts = msgspec.json.encode([ours, content, agent, [*map(digest, used)], reading])
            storable = not objects.keys() & used
            lasting = settings.keep_own_runs or not any(map(names_code, used))
            key = sha256(facts).hexdigest()[:24]
            cells.append(Cell(key, file, content, spec, storable, lasting))
    labels = {
        file: str(file.relative_to(home) if file.is_relative_to(home) else file)
        if settings.names
        else f"recording {number}"
        for number, file in enumerate(files, 1)
    }
    return Study(settings, parts, cells, labels)


def _name(part: Any, objects: dict[str, Any]) -> Any:
    """Keeps a part that is a Python object in `objects`, and gives the name that it has there."""
    if isinstance(part, str | Path) or not (callable(part) or hasattr(part, "start")):
        return part
    name = getattr(part, "__name__", type(part).__name__)
    name = f"{name} (own{f' {len(objects) + 1}' if f'{name} (own)' in objects else ''})"
    objects[name] = part
    return name


def _located(
    spec: AgentSpec, settings: StudySettings, home: Path, objects: Mapping[str, Any]
) -> AgentSpec:
    """Gives weights their whole path, and a diffusion model its number of samples."""
    model = kind = spec.model_name
    if model not in objects and not names_code(model) and names_weights(model):
        model = str(home / model.replace("\\", "/"))
        kind = read_model(model).kind
    task = spec.task
    if task and task.endswith(".safetensors"):
        task = str(home / task.replace("\\", "/"))
    return replace(
        spec, model=model, task=task, samples=settings.samples if kind == "diffusion" else None
    )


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


def _recording_digest(file: Path) -> str:
    try:
        sources = source_files(file)
        # Where the path is FILE:NAME, the name chooses among the file's arrays.
        return _content_digest(sources) + ("" if file.exists() else file.name.rpartition(":")[2])
    except (InputError, OSError):  # it will fail in its own runs, and a failure is not kept
        return str(file)


def _content_digest(paths: list[Path]) -> str:
    digest = sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(path.suffix.lower().encode() + file_digest(file, "sha256").digest())
    return digest.hexdigest()
