"""`sonoloop dehaze`."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sonoloop.cli import common

if TYPE_CHECKING:
    import numpy as np

VIDEO, REPORT, RESULT, HAZE = OUTPUTS = "dehaze.mp4", "report.html", "dehazed.npy", "haze.npy"
RF_PLAYBACK_RATE = 4.0
RF_NOTE = "Log envelopes over 60 dB, by line and depth. The .npy files hold the RF itself."
B_MODE_NOTE = "Everything outside the imaged region is blanked."


def dehaze(
    file: Annotated[
        Path | None, Argument(help="B-mode or beamformed RF; by default, pydicom's echo loop.")
    ] = None,
    strength: Annotated[float, Option(help="From 0, which changes nothing, to 2.")] = 1.0,
    model: Annotated[
        Path | None, Option(help="Weights from `sonoloop train haze` or `haze-rf`.")
    ] = None,
    geometry: common.GeometryText = None,
    axes: common.Axes = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    seed: common.Seed = 0,
    device: common.Device = "cpu",
) -> None:
    """Remove haze from B-mode pictures or from RF."""
    from sonoloop.files.cine import bundled_loop
    from sonoloop.files.rf import read_rf
    from sonoloop.files.survey import survey

    out, stage = common.results_folder(out, "dehaze", OUTPUTS, overwrite)
    file = file or bundled_loop()
    rf = read_rf(file, axes)
    recording = survey(file, geometry, axes) if rf is None else None
    options: dict[str, Any] = {"strength": strength, "model": model, "device": device}

    import numpy as np

    from sonoloop.files.video import write_video
    from sonoloop.haze.recordings import split_bmode, split_rf
    from sonoloop.report.haze import HazePanels, write_report

    if recording is not None:
        splits, shape = (
            split_bmode(recording, **options),
            (recording.length, *recording.usable.shape),
        )
        aspect, rate = getattr(recording.geometry, "aspect", 1.0), recording.playback_rate
    else:
        assert rf is not None
        splits, shape = split_rf(rf, seed=seed, **options), rf.shape
        aspect, rate = 0.8 * shape[1] / shape[2], RF_PLAYBACK_RATE
    panels, seconds, removed = HazePanels(shape[1:], aspect), [], []
    pair: list[Any] = []

    def pictures(folder: Path) -> Iterator["np.ndarray"]:
        with (
            (folder / RESULT).open("wb") as result,
            (folder / HAZE).open("wb") as haze,
            ThreadPoolExecutor(1) as disk,  # large frames take as long to write as to dehaze
        ):
            writes: list[Future[int]] = []
            for number, split in enumerate(common.tracked(splits, "Dehazing", shape[0])):
                while writes:
                    writes.pop().result()
                for target, frame in ((result, split.tissue), (haze, split.haze)):
                    if number == 0:
                        header = {"descr": frame.dtype.str, "fortran_order": False, "shape": shape}
                        np.lib.format.write_array_header_1_0(target, header)
                    writes.append(disk.submit(target.write, np.ascontiguousarray(frame).data))
                small = [panels.fitted(picture) for picture in split.pictures]
                if number == shape[0] // 2:
                    pair.extend(small[:2])
                seconds.append(split.seconds)
                removed.append(1 - (small[1].sum() + 1) / (small[0].sum() + 1))
                yield panels.draw(*small)
            for write in writes:
                write.result()

    with stage as folder:
        write_video(folder / VIDEO, pictures(folder), rate)
        figures: dict[str, Any] = {"kind": "b-mode" if rf is None else "rf", "frames": shape[0]}
        figures |= {
            "strength": strength,
            "removed": np.mean(removed),
            "ms_per_frame": 1e3 * np.mean(seconds),
        }
        headline = {
            "frames": str(shape[0]),
            "strength": f"{strength:g}",
            "brightness removed": f"{figures['removed']:.0%}",
            "a frame": f"{figures['ms_per_frame']:.1f} ms",
        }
        write_report(
            folder / REPORT, folder / VIDEO, pair, headline, B_MODE_NOTE if rf is None else RF_NOTE
        )
    summary = ", ".join(f"{name}: {value}" for name, value in headline.items())
    common.finish(as_json, figures | {"out": str(out)}, summary, f"Open {out / REPORT}")
