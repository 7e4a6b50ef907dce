"""Records a served agent's exams. A failure to record never stops the scanning."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from sonoloop.files.runs import Frame, RunWriter
from sonoloop.link.connections import log


class Recorder:
    """Writes each exam to a new run file in `folder`: run.h5, run-2.h5 and so on."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.fault: str | None = None  # why this exam is no longer being recorded
        self._run: RunWriter | None = None

    def append(self, frame: Frame, open_writer: Callable[[Path], RunWriter]) -> None:
        """`open_writer` is called for an exam's first frame."""
        if self.fault is None:
            try:
                self._run = self._run or self._open(open_writer)
                self._run.append(frame)
            except OSError as error:
                self._stop(error)

    def flush(self) -> None:
        try:
            if self._run:
                self._run.flush()
        except OSError as error:
            self._stop(error)

    def end_exam(self) -> None:
        """The next exam tries again, even if this one's recording had stopped."""
        self.flush()
        self._close()
        self.fault = None

    def _open(self, open_writer: Callable[[Path], RunWriter]) -> RunWriter:
        for number in count(1):
            with suppress(FileExistsError):  # which also keeps two servers apart
                return open_writer(self.folder / ("run.h5" if number == 1 else f"run-{number}.h5"))
        raise AssertionError

    def _stop(self, error: OSError) -> None:
        self.fault = f"recording has stopped: {error.strerror or 'the file cannot be written'}"
        log.error("%s. The frames so far are kept, and scanning goes on.", self.fault)
        self._close()

    def _close(self) -> None:
        run, self._run = self._run, None
        if run:
            with suppress(OSError):  # it has been reported, or nothing was left to write
                run.close()
