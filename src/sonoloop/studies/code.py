"""A study's own Python modules: what they hold, for its keys, and how they reach its workers."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import invalidate_caches
from importlib.util import cache_from_source, find_spec
from modulefinder import ModuleFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

_LOADED: dict[str, "Sources"] = {}  # in this process, by top-level module


class Sources(NamedTuple):
    """The modules in the folder `home` that some `module:object` names need, by relative path."""

    home: Path
    files: tuple[tuple[str, bytes], ...] = ()

    def install(self) -> Path:
        """A folder on this machine that holds them. Earlier versions of them are forgotten."""
        folder = self.home if self._lie_in(self.home) else Path(_unpacked(self.files).name)
        for name, _ in self.files:
            top = Path(name).parts[0].removesuffix(".py")
            if _LOADED.get(top) != self:
                for module in [m for m in sys.modules if m.partition(".")[0] == top]:
                    del sys.modules[module]
                self._forget_compiled(folder)
                _LOADED[top] = self
        return folder

    def _lie_in(self, folder: Path) -> bool:
        paths = ((folder / name, content) for name, content in self.files)
        return all(path.is_file() and path.read_bytes() == content for path, content in paths)

    def _forget_compiled(self, folder: Path) -> None:
        """Python would miss an edit that kept a file's size and came within the same second."""
        invalidate_caches()
        for name, _ in self.files:
            with suppress(OSError):
                Path(cache_from_source(str(folder / name))).unlink()


@cache
def _unpacked(files: tuple[tuple[str, bytes], ...]) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="sonoloop-study-")
    for name, content in files:
        (path := Path(folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def local_sources(parts: Iterable[str], home: Path) -> Sources:
    """The modules of `parts` that lie in `home`, with all that they import from there."""
    paths: set[Path] = set()
    pending = {part.partition(":")[0].partition(".")[0] for part in parts} - {"sonoloop"}
    seen = {"sonoloop"}
    while pending:
        seen.add(top := pending.pop())
        # A package is taken whole, with or without an __init__.py.
        for path in (*home.glob(f"{top}.py"), *(home / top).rglob("*.py")):
            paths.add(path)
            pending |= _imported_by(path) - seen
    return Sources(
        home, tuple((p.relative_to(home).as_posix(), p.read_bytes()) for p in sorted(paths))
    )


def _imported_by(path: Path) -> set[str]:
    """The top-level modules that a file imports, even inside its functions."""
    finder = ModuleFinder(path=[])
    with suppress(SyntaxError, ImportError):  # importing the file will report it
        finder.run_script(str(path))
    return {name.partition(".")[0] for name in finder.badmodules if name}


def code_digest(parts: Iterable[str], home: Path) -> str:
    """Changes with the source of any of `parts`, whether it lies in `home` or is installed."""
    digest = sha256()
    for part in parts:
        if local := local_sources([part], home).files:
            digest.update(repr(local).encode())
        elif spec := find_spec(part.partition(":")[0].partition(".")[0]):
            for root in spec.submodule_search_locations or filter(None, [spec.origin]):
                digest.update(folder_digest(Path(root), (".py",)).encode())
    return digest.hexdigest()


def folder_digest(root: Path, suffixes: tuple[str, ...]) -> str:
    """Of the files under `root`, or of `root` itself, that have one of `suffixes`."""
    digest = sha256()
    for path in sorted(root.rglob("*")) or [root]:
        if path.suffix in suffixes:
            digest.update(path.read_bytes())
    return digest.hexdigest()
