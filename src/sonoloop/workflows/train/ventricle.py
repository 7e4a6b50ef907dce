"""Fitting the two networks of the ventricle task: its segmenter, and its view check."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.collection import list_files, list_stills, split
from sonoloop.lines.networks.segmenter import Segmenter
from sonoloop.lines.networks.view import ViewNetwork
from sonoloop.lines.training.outlines import label_loop, read_lines, read_outlined, segmenter_job
from sonoloop.lines.training.views import view_job
from sonoloop.training.fit import Job
from sonoloop.workflows.train import Training


class Clip(msgspec.Struct):
    """One recording in a list of views. Without a `geometry`, its region is searched for."""

    view: str
    geometry: str | None = None


def train_ventricle(
    training: Training,
    data: Sequence[Path],
    validate: Sequence[Path] | None = None,
    start: str | None = None,
    loops: Sequence[Path] | None = None,
    geometry: str | None = None,
    batch_size: int = 10,
) -> dict[str, Any]:
    """Fits the segmenter to the stills `data`. The model `start` labels the `loops`."""
    files, held_out = split(data, validate, list_stills)
    if (unmarked := list_files(loops or [])) and start is None:
        raise InputError("--loops needs --from: a trained segmenter must label them")

    def build() -> Job[Any]:
        seen, unseen = (
            torch.from_numpy(np.stack([read_outlined(path) for path in paths]))
            for paths in (files, held_out)
        )
        segmenter = Segmenter.for_training(start)
        labelled = [label_loop(segmenter, read_lines(path, geometry)) for path in unmarked]
        return segmenter_job(segmenter, seen, unseen, labelled, batch_size)

    return training.run("ventricle", build, files + unmarked)


def train_view(
    training: Training,
    data: Sequence[Path],
    views: Path,
    validate: Sequence[Path] | None = None,
    start: str | None = None,
    loops: Sequence[Path] | None = None,
    geometry: str | None = None,
    batch_size: int = 32,
) -> dict[str, Any]:
    """Fits the view check to apical stills `data`, apical `loops` and the clips that `views` lists.

    `views` is a JSON file, {"clip.mp4": {"view": "lung", "geometry": "sector:..."}, ...}, whose
    paths start from its own folder. Only clips whose view is not "apical" are used.
    """
    files, held_out = split(data, validate, list_stills)
    moving = list_files(loops or [])
    with blaming(views, "a list of views"):
        text = views.read_text("utf-8-sig")
        clips = msgspec.json.decode(text, type=dict[str, Clip])
    others = {views.parent / name: clip for name, clip in clips.items() if clip.view != "apical"}
    if not others:
        raise InputError(f"{views} lists no view but the apical one")

    def build() -> Job[Any]:
        apical = [[read_lines(p) for p in files], [read_lines(p, geometry) for p in moving]]
        groups: dict[str, list[np.ndarray]] = {}
        for path, clip in others.items():
            groups.setdefault(clip.view, []).append(read_lines(path, clip.geometry))
        unseen = [[read_lines(path) for path in held_out]]
        network = ViewNetwork.for_training(start)
        return view_job(network, apical, list(groups.values()), unseen, batch_size)

    return training.run("view", build, [*files, *moving, *others])
