"""Writing that leaves either the whole result or nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from sonoloop.errors import InputError


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yields an empty folder whose files move into `folder` only if the block succeeds."""
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    stage = Path(mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield stage
        for path in stage.iterdir():
            path.replace(folder / path.name)
    finally:
        shutil.rmtree(stage)
        if created and not any(folder.iterdir()):
            folder.rmdir()


def write_bytes(path: Path, content: bytes) -> None:
    with staged(path.parent) as stage:
        (stage / path.name).write_bytes(content)


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists: choose another --out, or pass --overwrite")
