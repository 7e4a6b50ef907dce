"""Video: ranges, display matrices, frame times and a full disk."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from recordings import FRAMES
from support import save_video

from sonoloop.files.cine import open_cine
from sonoloop.files.formats.video import write_video

RAMP = np.tile(np.arange(256, dtype=np.uint8), (32, 1))
LIMITED, FULL = 1, 2  # FFmpeg's colour ranges


@pytest.mark.parametrize("colour_range", [LIMITED, FULL])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.webm", "libvpx-vp9", {"lossless": "1"}), ("a.mkv", "ffv1", {}),
     ("a.mp4", "libx264", {"qp": "0"})],
)  # fmt: skip
def test_the_stated_range_is_kept(tmp_path, name, codec, options, colour_range):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, 25, options)
        stream.height, stream.width = RAMP.shape
        stream.pix_fmt, stream.codec_context.color_range = "yuv420p", colour_range
        planes = np.concatenate([RAMP, np.full((16, 256), 128, np.uint8)])
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        frame.color_range = colour_range
        container.mux([*stream.encode(frame), *stream.encode()])
    expected = RAMP if colour_range == FULL else ((RAMP - 16.0) * 255 / 219).clip(0, 255)
    assert abs(next(open_cine(tmp_path / name).frames()) - expected.astype(float)).max() <= 1


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [((-1, 0, 0, 1), np.fliplr), ((1, 0, 0, -1), np.flipud), ((0, 1, 1, 0), np.transpose),
     ((0, 1, -1, 0), lambda x: np.rot90(x, -1)), ((0, -1, 1, 0), np.rot90),
     ((-1, 0, 0, -1), lambda x: np.rot90(x, 2))],
)  # fmt: skip
def test_a_video_is_turned_and_mirrored_as_a_player_would(tmp_path, matrix, shown):
    def packed(a, b, c, d):
        return struct.pack(">9i", *(n << 16 for n in (a, b, 0, c, d, 0, 0, 0, 2**14)))

    path = save_video(tmp_path / "a.mov", FRAMES[:1], "png")
    before, _, after = path.read_bytes().rpartition(packed(1, 0, 0, 1))  # the track's matrix
    path.write_bytes(before + packed(*matrix) + after)
    assert np.array_equal(next(open_cine(path).frames()), shown(FRAMES[0]))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_uneven_frame_times_are_kept(tmp_path, name):
    milliseconds = [0, 40, 80, 200, 240, 280, 400, 440]
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("libx264", 25)
        stream.height, stream.width = FRAMES.shape[1:]
        for time, picture in zip(milliseconds, FRAMES, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "gray")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    cine = open_cine(tmp_path / name)
    assert cine.times == pytest.approx(np.divide(milliseconds, 1e3))
    assert cine.lossy
    even = open_cine(save_video(tmp_path / "even.mkv", FRAMES))
    assert (even.times, even.rate, even.lossy) == (None, 25, False)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize("count", [2, 120])
def test_a_full_disk_is_an_os_error(tmp_path, rng, count):
    (tmp_path / "a.mp4").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        write_video(tmp_path / "a.mp4", rng.integers(0, 255, (count, 128, 128), np.uint8), 25)
