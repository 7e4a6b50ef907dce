"""Runs a study's cells on any `Executor`, keeping each result as it comes."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import islice
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread
from typing import Any

import torch

from sonoloop.errors import InputError
from sonoloop.files.atomic import write_bytes
from sonoloop.files.survey import survey
from sonoloop.lines.agent import LineAgent
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import replay, resample
from sonoloop.studies.plan import Cell

Result = dict[str, Any]
Pool = Callable[[], AbstractContextManager[Executor]]


@lru_cache(2)
def _survey(file: Path, changed: float, geometry: str | None, axes: str | None) -> Any:
    return survey(file, geometry, axes)


def run_cell(cell: Cell, device: str) -> Result:
    """One thread a run, so that a result does not depend on the machine that gave it."""
    torch.set_num_threads(1)
    shape, geometry, axes, limit = cell.reading
    try:
        changed = cell.file.stat().st_mtime if cell.file.exists() else 0
        frames, valid = resample(_survey(cell.file, changed, geometry, axes), shape)
        agent = LineAgent(
            shape, cell.budget, model=cell.model, policy=cell.policy, seed=cell.seed, device=device
        )
        record = Record(valid)
        for pair in replay(agent, islice(frames, limit)):
            record.add(*pair)
    except InputError as error:
        return {"error": str(error).replace(f"{cell.file}: ", "")}
    return dict(record.summary())


def _die_with_parent() -> None:
    def wait() -> None:
        if (parent := parent_process()) is not None:
            parent.join()
            os._exit(1)

    Thread(target=wait, daemon=True).start()


@contextmanager
def local_pool(workers: int | None) -> Iterator[Executor]:
    pool = ProcessPoolExecutor(workers, get_context("spawn"), _die_with_parent)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster_pool(address: str) -> Iterator[Executor]:
    """Workers need sonoloop, and the recordings under the same paths."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask: install sonoloop with its cluster extra"
        ) from None
    with Client(address, timeout=15) as client:
        yield client.get_executor(pure=False)


def execute(
    cells: Sequence[Cell], store: Path, pool: Pool, device: str = "cpu"
) -> Iterator[tuple[str, Result]]:
    """Yields each key's result. Those already in `store` are not run again; failures are."""
    waiting = {}
    for key, cell in {cell.key: cell for cell in cells}.items():
        if (path := store / f"{key}.json").exists():
            yield key, json.loads(path.read_bytes())
        else:
            waiting[key] = cell
    suspect = False  # after a worker has died, the oldest cell runs alone, to see if it did that
    while waiting:
        batch, suspect_alone, suspect = (
            list(islice(waiting.values(), 1 if suspect else None)),
            suspect,
            False,
        )
        with pool() as executor:
            futures = {executor.submit(run_cell, cell, device): cell.key for cell in batch}
            for future in as_completed(futures):
                try:
                    result = future.result()
                except Exception as error:  # whatever one run does, the others go on
                    if isinstance(error, BrokenProcessPool) and not suspect_alone:
                        suspect = True
                        break
                    result = {"error": f"the run crashed ({type(error).__name__})"}
                if "error" not in result:
                    write_bytes(store / f"{futures[future]}.json", json.dumps(result).encode())
                yield waiting.pop(futures[future]).key, result
