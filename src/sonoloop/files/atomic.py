"""Writing that leaves either the whole result or nothing, and never harms the user's own files."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from sonoloop.errors import InputError

REPORT = "report.html"
PARTIAL = ".partial-"
# A report ends in a comment that lists the files of its result, each with its size.
CONTENTS_START, CONTENTS_END = b"\n<!-- sonoloop result: ", b" -->\n"
LONGEST_CONTENTS = 2**20
# Its input ends when this process does, even by kill -9, which no handler here could catch.
CLEANER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def results_folder(
    out: Path, overwrite: bool, inputs: Iterable[Path] = (), names: Sequence[str] = ()
) -> Iterator[Path]:
    """Yields an empty folder whose files become the result in `out` if the block succeeds.

    With `overwrite` an earlier result is replaced whole, and other files stay. None of `inputs`
    is ever replaced. `names` are all the files that this kind of result can have, which lets a
    clash be refused before the work is done.
    """
    inputs = list(inputs)
    with locked(out):
        earlier = _earlier_result(out, names)
        _check_replaceable(
            [*earlier, *(out / name for name in (REPORT, *names))], overwrite, inputs
        )
        with _stage(out) as stage:
            yield stage
            files = sorted(path for path in stage.rglob("*") if path.is_file())
            sizes = {path.relative_to(stage).as_posix(): path.stat().st_size for path in files}
            _check_replaceable([out / name for name in sizes], overwrite, inputs)
            if REPORT in sizes:
                with (stage / REPORT).open("ab") as report:
                    report.write(CONTENTS_START + json.dumps(sizes).encode() + CONTENTS_END)
            _replace(earlier, stage, out, sizes)


@contextmanager
def locked(folder: Path, name: str = "sonoloop") -> Iterator[None]:
    """Makes `folder`, and keeps other processes from taking `name` in it until the block ends.

    A folder that this made is removed again if it stays empty.
    """
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: --out takes a folder")
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path := folder / f".{name}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another sonoloop is writing to {folder}: choose another --out") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows lets only the release remove it
            path.unlink()
        lock.release()
        if created:
            remove_if_empty(folder)


def write_bytes(path: Path, content: bytes) -> None:
    """Replaces `path` by `content` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists: choose another --out, or pass --overwrite")


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _earlier_result(out: Path, names: Sequence[str]) -> list[Path]:
    """The files that the report in `out` lists, but for those that the user has since replaced."""
    if not (out / REPORT).is_file():
        return []
    with (out / REPORT).open("rb") as report:
        report.seek(max(report.seek(0, os.SEEK_END) - LONGEST_CONTENTS, 0))
        listed = report.read().rpartition(CONTENTS_START)[2].removesuffix(CONTENTS_END)
    try:
        sizes = dict(json.loads(listed))
    except (ValueError, TypeError):  # a report from before they listed their files
        return [out / name for name in names if (out / name).is_file()]
    return [out / REPORT] + [
        path
        for name, size in sizes.items()
        if (path := out / name).is_file()
        and path.stat().st_size == size
        and path.parent.resolve().is_relative_to(out.resolve())
    ]


def _check_replaceable(paths: Sequence[Path], overwrite: bool, inputs: Sequence[Path]) -> None:
    for path in filter(Path.exists, paths):
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(
                f"the result would replace its own input, {path}: choose another --out"
            )
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a result must go: choose another --out")
    if not overwrite:
        refuse_existing(*paths)


@contextmanager
def _stage(out: Path) -> Iterator[Path]:
    for abandoned in out.glob(f"{PARTIAL}*"):  # by a power cut: the lock shows that none is in use
        shutil.rmtree(abandoned, ignore_errors=True)
    stage = Path(mkdtemp(prefix=PARTIAL, dir=out)).absolute()
    cleaner = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", CLEANER, stage],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with cleaner:
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            cleaner.kill()


def _replace(earlier: Sequence[Path], stage: Path, out: Path, names: Iterable[str]) -> None:
    """The old result goes first, so that a crash here cannot leave a mixture of two."""
    for path in sorted(earlier, key=lambda path: path == out / REPORT):
        path.unlink(missing_ok=True)
        if path.parent != out:
            remove_if_empty(path.parent)
    for name in sorted(names, key=lambda name: name != REPORT):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(out / name)
