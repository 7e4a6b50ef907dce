import av
import numpy as np
from support import save_video

from sonoloop.files.cine import open_cine


def test_video_greys_are_those_of_ffmpegs_scaler(tmp_path, rng):
    frames = rng.integers(0, 256, (2, 38, 70), np.uint8)  # rows that FFmpeg pads in memory
    path = save_video(tmp_path / "loop.mp4", frames, "libx264", "yuv420p")
    with av.open(str(path)) as video:
        expected = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    assert np.array_equal(list(open_cine(path).frames()), expected)
