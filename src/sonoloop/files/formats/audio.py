"""Doppler audio, in any format that libsndfile reads."""

from pathlib import Path

import numpy as np
import soundfile

from sonoloop.errors import InputError
from sonoloop.files.blame import blaming
from sonoloop.files.pixels import check_bytes

UNKNOWN_LENGTH = 0x7FFF0000  # from here up, a WAV header's length is a recorder's placeholder


def read_audio(path: Path) -> tuple[np.ndarray, float]:
    """Samples (time, channel) as float32, and their rate in Hz."""
    with blaming(path, "a sound file"), path.open("rb") as file:
        head = file.read(8)
        stated = int.from_bytes(head[4:], "little")
        if head[:4] == b"RIFF" and path.stat().st_size + 8 < stated < UNKNOWN_LENGTH:
            raise InputError("it is truncated")
        file.seek(0)
        with soundfile.SoundFile(file) as sound:
            if not sound.frames:
                raise InputError("it holds no sound")
            check_bytes(4 * sound.frames * sound.channels)
            return sound.read(dtype="float32", always_2d=True), sound.samplerate
