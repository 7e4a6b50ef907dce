"""Synthetic recordings, and a way to call the command line."""

import contextlib
import io
import json
import resource
import subprocess
import sys
from threading import Thread
from time import monotonic, sleep
from typing import NamedTuple

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, map_coordinates

from sonoloop.acoustics.geometry import Sector, inside
from sonoloop.cli.main import main
from sonoloop.link.server import Server

FAN = Sector(x=100, y=10, near=8, far=140, left=-38, right=38)


def beating(frames=20, shape=(112, 112), seed=0):
    """A speckled ring that contracts, as (time, depth, line) in [0, 1]."""
    rng = np.random.default_rng(seed)
    speckle = gaussian_filter(rng.normal(size=(128, 128)), (0.8, 1.5))
    speckle /= speckle.std()
    down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    centre = rng.uniform(-0.2, 0.2, 2)
    loop = []
    for time in range(frames):
        zoom = 1 + 0.08 * np.sin(time / 4)
        ring = np.exp(
            -(((zoom * np.hypot(down - centre[0], across - centre[1]) - 0.5) / 0.15) ** 2)
        )
        texture = map_coordinates(
            speckle, [64 + 55 * zoom * down, 64 + 55 * zoom * across], order=1
        )
        loop.append((0.15 + 0.45 * ring) * (1 + 0.25 * texture))
    return np.clip(loop, 0, 1).astype(np.float32)


def screen(geometry=FAN, size=(160, 200), frames=8, text=None, at=(2, 2)):
    """`beating` as a scanner would display it: uint8 (time, row, column), with burned-in text."""
    depth, line = geometry.to_lines(*np.indices(size))
    pictures = []
    for frame in beating(frames):
        echo = map_coordinates(frame, [depth * 111, line * 111], order=1, mode="nearest")
        image = Image.fromarray((255 * echo * inside(geometry, size)).astype(np.uint8))
        if text:
            ImageDraw.Draw(image).text(at, text, 255, font_size=11)
        pictures.append(np.asarray(image))
    return np.stack(pictures)


def save_video(path, frames, codec="ffv1", pixels="gray", **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25)
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pixels
        for frame in frames:
            kind = "gray" if frame.ndim == 2 else "rgb24"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, kind)))
        container.mux(stream.encode())
    return path


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, cause):
        return self.status != 0 and cause in self.err and self.err.count("\n") == 1 and not self.out


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main([str(argument) for argument in arguments])
    return Result(stop.value.code, out.getvalue(), err.getvalue())


@contextlib.contextmanager
def serving(session, **options):
    """Serves `session` on a thread and a free loopback port, which it yields."""
    server = Server(session, port=0, **options)
    (thread := Thread(target=server.serve)).start()
    try:
        yield server.address[1]
        assert thread.is_alive()
    finally:
        server.stop()
        thread.join()


def started(*arguments, file_limit=None, **options):
    """The command in a process of its own. `file_limit`, in bytes, stands for a full disk."""

    def limit():
        if file_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))

    command = [sys.executable, "-m", "sonoloop", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, preexec_fn=limit, **pipes, **options)


def wait_until(condition, seconds=120):
    deadline = monotonic() + seconds
    while not (outcome := condition()):
        assert monotonic() < deadline, "it never happened"
        sleep(0.01)
    return outcome
