"""Video files and GIFs, through FFmpeg."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from sonoloop.errors import InputError
from sonoloop.files.pixels import Cine, check_size, grey, is_colourful

# Only containers that hold their own pictures: a playlist could name other files, or addresses.
FORMATS = "mov,mp4,avi,matroska,webm,gif,apng,asf,mpeg,mpegts,flv,ogg,yuv4mpegpipe"
MISSING_SECONDS = 0.1  # by which a whole file may fall short of its stated length


def _open(path: Path) -> Any:
    container = av.open(f"file:{path}", options={"format_whitelist": FORMATS})
    if not container.streams.video:
        container.close()
        raise InputError("it has no video stream")
    return container


def read_video(path: Path) -> Cine:
    with _open(path) as container:
        stream = container.streams.video[0]
        check_size(stream.frames or 1, stream.height, stream.width)
        if (first := next(container.decode(stream), None)) is None:
            raise InputError("it holds no frames")
        rate = float(stream.average_rate or stream.guessed_rate or 0) or None
        turns = round(first.rotation / 90)
        aspect = float(stream.sample_aspect_ratio or 1) ** (-1 if turns % 2 else 1)
        colourful = is_colourful(first.to_ndarray(format="rgb24"))
        size = first.width, first.height

    def frames() -> Iterator[np.ndarray]:
        convert = VideoReformatter().reformat  # one for all frames: setting it up is slow
        with _open(path) as container:
            for frame in _decode_whole(container, rate or 30):
                if frame.format.is_rgb or frame.format.has_palette:
                    picture = grey(convert(frame, *size, "rgb24").to_ndarray())
                else:
                    picture = convert(frame, *size, "gray").to_ndarray()
                yield np.rot90(picture, turns)

    return Cine(frames, rate, None if aspect == 1 else aspect, colourful=colourful)


def _decode_whole(container: Any, rate: float) -> Iterator[Any]:
    """Decodes every frame. FFmpeg ends a cut-off file quietly, so its length is checked."""
    stream = container.streams.video[0]
    packets, end = 0, 0.0
    for packet in container.demux():
        if packet.is_corrupt:
            raise InputError("it is truncated or damaged")
        if (time := packet.pts if packet.pts is not None else packet.dts) is not None:
            end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            packets += packet.size > 0
            yield from packet.decode()
    stated = max(stream.frames / rate, (container.duration or 0) / av.time_base)
    counted = stream.frames and packets >= stream.frames
    if not counted and end < stated - max(MISSING_SECONDS, 1.5 / rate):
        raise InputError(f"it is truncated: {end:.1f} of its {stated:.1f} s are there")


def write_video(path: Path, pictures: Iterable[np.ndarray], rate: float) -> None:
    """Writes uint8 grey or RGB pictures with even sides as H.264, which browsers play."""
    with av.open(f"file:{path}", "w", options={"movflags": "faststart"}) as container:
        options = {"crf": "20", "preset": "veryfast"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width = picture.shape[:2]
            container.mux(
                stream.encode(
                    av.VideoFrame.from_ndarray(picture, "rgb24" if picture.ndim == 3 else "gray")
                )
            )
        container.mux(stream.encode())
