"""Video files and GIFs, through FFmpeg."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from sonoloop.errors import InputError
from sonoloop.files.pixels import MAX_FRAMES, Cine, check_size, grey, is_colourful

# Only containers that hold their own pictures: a playlist could name other files, or addresses.
FORMATS = "mov,mp4,avi,matroska,webm,gif,apng,asf,mpeg,mpegts,flv,ogg,yuv4mpegpipe"
BARE_STREAMS = "h264,hevc,mpegvideo"  # which a DICOM file may hold
SIGNATURES = (b"ftyp", b"moov", b"mdat", b"AVI ", b"\x1a\x45\xdf\xa3", b"GIF8")  # near the start
LOSSLESS = {"ffv1", "rawvideo", "png", "apng", "gif", "huffyuv", "ffvhuff", "utvideo", "qtrle"}
GIF_END = b";"
# Video keeps black at 16 and white at 235.
FULL_RANGE = np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8).tobytes()
MISSING_SECONDS = 0.1  # by which a whole file may fall short of its stated length
PROBED_FRAMES = 64  # whose times show whether the rate is constant


def _open(source: Path | bytes) -> Any:
    if isinstance(source, bytes):
        options = {"format_whitelist": f"{FORMATS},{BARE_STREAMS}"}
        container = av.open(BytesIO(source), "r", options=options, metadata_errors="ignore")
    else:
        options = {"format_whitelist": FORMATS}
        container = av.open(f"file:{source}", options=options, metadata_errors="ignore")
    if not container.streams.video or container.streams.video[0].codec_context is None:
        has_video = bool(container.streams.video)
        container.close()
        raise InputError("its codec is unknown" if has_video else "it has no video stream")
    return container


def _check_signature(path: Path) -> None:
    """Tells a cut-off GIF, and a file that is no video at all, from a damaged video."""
    with path.open("rb") as file:
        head = file.read(16)
        file.seek(max(0, path.stat().st_size - 64))
        if head.startswith(b"GIF8") and not file.read().rstrip(b"\0\r\n").endswith(GIF_END):
            raise InputError("the GIF is truncated")
    if not any(signature in head for signature in SIGNATURES):
        try:
            _open(path).close()
        except av.FFmpegError:
            raise InputError("it is not a cine loop in any format that sonoloop reads") from None


class Display(NamedTuple):
    """How a stored picture is to be turned or mirrored. The steps are 1, or -1 to reverse."""

    transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        return (picture.T if self.transposed else picture)[:: self.row_step, :: self.column_step]


def _display(frame: Any) -> Display:
    """FFmpeg's display matrix takes (x, y) to (a x + c y, b x + d y)."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return Display()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    down, across = (b, c) if (transposed := abs(b) > abs(a)) else (d, a)
    return Display(transposed, -1 if down < 0 else 1, -1 if across < 0 else 1)


def read_video(source: Path | bytes) -> Cine:
    if isinstance(source, Path):
        _check_signature(source)
    with _open(source) as container:
        stream = container.streams.video[0]
        check_size(stream.frames or 1, stream.height, stream.width)
        packets = container.demux(stream)
        opening: list[Any] = []
        for packet in packets:
            opening.append(packet.pts)
            if first := next(iter(packet.decode()), None):
                break
        else:
            raise InputError("it holds no frames")
        rate = float(stream.average_rate or stream.guessed_rate or 0) or None
        times = _uneven_times(stream, opening, packets)
        display, lossy = _display(first), stream.codec_context.name not in LOSSLESS
        aspect = float(stream.sample_aspect_ratio or 1) ** (-1 if display.transposed else 1)
        colourful = is_colourful(first.to_ndarray(format="rgb24"))
        size = first.width, first.height

    def frames() -> Iterator[np.ndarray]:
        convert = VideoReformatter().reformat  # one for all frames: setting it up is slow
        with _open(source) as container:
            for frame in _decode_whole(container, rate or 30):
                if frame.format.is_rgb or frame.format.has_palette:
                    yield display(grey(convert(frame, *size, "rgb24").to_ndarray()))
                elif _has_plain_luma(frame) and (frame.width, frame.height) == size:
                    luma = frame.planes[0]
                    levels = np.frombuffer(bytearray(luma).translate(FULL_RANGE), np.uint8)
                    yield display(levels.reshape(-1, luma.line_size)[: size[1], : size[0]])
                else:
                    yield display(convert(frame, *size, "gray").to_ndarray())

    return Cine(frames, rate, None if aspect == 1 else aspect, colourful, times=times, lossy=lossy)


def _has_plain_luma(frame: Any) -> bool:
    """Whether a table gives the same greys as FFmpeg's scaler, which takes three times as long."""
    usual = frame.format.name == "yuv420p" and frame.planes[0].line_size > 0
    return bool(usual and frame.color_range != av.video.reformatter.ColorRange.JPEG)


def _uneven_times(stream: Any, seen: list[Any], packets: Iterator[Any]) -> tuple[float, ...] | None:
    """Each frame's time if the rate varies. Only then is the file read through, undecoded."""

    def are_even(stamps: list[int]) -> bool:
        steps = np.diff(stamps)
        return not len(steps) or bool(np.ptp(steps) <= max(1, 0.02 * steps.mean()))

    stamps = [*seen, *(packet.pts for packet in islice(packets, PROBED_FRAMES))]
    # Frames are stored out of order, so there may be gaps among the last few that were probed.
    opening = sorted(stamp for stamp in stamps if stamp is not None)[: PROBED_FRAMES // 2]
    if are_even(opening) and stream.average_rate in (None, stream.base_rate):
        return None
    stamps += [packet.pts for packet in islice(packets, MAX_FRAMES)]
    stamps = sorted(stamp for stamp in stamps if stamp is not None and stamp >= 0)
    return None if are_even(stamps) else tuple(float(stamp * stream.time_base) for stamp in stamps)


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
        # Slower presets halve the file, but would take most of a command's time.
        options = {"crf": "20", "preset": "ultrafast", "x264-params": "cabac=1"}
        convert = VideoReformatter().reformat
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        stream.thread_type = "FRAME"  # so that it encodes while the next pictures are being made
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24" if picture.ndim == 3 else "gray")
            frame = convert(frame, format="yuv420p", interpolation="FAST_BILINEAR")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
