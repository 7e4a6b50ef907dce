"""Runs a study's cells on any `Executor`, keeping each result as it comes."""

import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread

from threadpoolctl import threadpool_limits

from sonoloop.errors import InputError
from sonoloop.files.atomic import write_bytes
from sonoloop.studies.cell import Result, run_cell
from sonoloop.studies.plan import Cell, Parts, Study
from sonoloop.studies.settings import StudySettings

Pool = Callable[[], AbstractContextManager[Executor]]


def _run_in_worker(cell: Cell, settings: StudySettings, parts: Parts) -> Result:
    """One thread a run, since there is a worker for each core."""
    os.environ["OMP_NUM_THREADS"] = "1"  # for the libraries that are yet to be loaded
    with threadpool_limits(1):
        return run_cell(cell, settings, parts)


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
        raise InputError("--scheduler needs Dask: run pip install 'sonoloop[cluster]'") from None
    with Client(address, timeout=15) as client:
        yield client.get_executor(pure=False)


def execute(study: Study, store: Path, pool: Pool | None) -> Iterator[tuple[str, Result]]:
    """Yields each key's result. Those already in `store` are not run again; failures are.

    Without a `pool`, and wherever a part is a Python object, runs take place in this process.
    """
    waiting = {}
    for key, cell in {cell.key: cell for cell in study.cells}.items():
        if cell.storable and (stored := _stored(store / f"{key}.json")):
            yield key, stored
        elif pool is None or not cell.storable:
            yield key, _kept(run_cell(cell, study.settings, study.parts), cell, store)
        else:
            waiting[key] = cell
    parts = study.parts._replace(objects={})
    suspect = False  # after a worker has died, the oldest cell runs alone, to see if it did that
    while waiting and pool:
        batch, alone, suspect = (
            list(islice(waiting.values(), 1 if suspect else None)),
            suspect,
            False,
        )
        with pool() as executor:
            futures = {executor.submit(_run_in_worker, c, study.settings, parts): c for c in batch}
            for future in as_completed(futures):
                try:
                    result = future.result()
                except Exception as error:  # the worker itself was lost
                    if suspect := isinstance(error, BrokenProcessPool) and not alone:
                        break
                    result = {"error": f"the run crashed ({type(error).__name__})", "detail": ""}
                cell = waiting.pop(futures[future].key)
                yield cell.key, _kept(result, cell, store)


def forget_own_runs(study: Study, store: Path) -> None:
    """Removes the results that were kept only so that an unfinished study could go on."""
    for cell in study.cells:
        if not cell.lasting:
            (store / f"{cell.key}.json").unlink(missing_ok=True)


def _stored(path: Path) -> Result | None:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # not yet run, or cut short by a power failure
        return None


def _kept(result: Result, cell: Cell, store: Path) -> Result:
    if cell.storable and "error" not in result:
        write_bytes(store / f"{cell.key}.json", json.dumps(result).encode())
    return result
