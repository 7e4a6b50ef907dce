"""The line agent away from home: other views, other frame rates, new findings, cuts and long runs.

Name the parts to run, of `views`, `rates`, `findings` and `endurance`; by default all run. A path
that ends in .safetensors names other weights, such as those of an earlier release.
"""

import json
import sys
from itertools import islice
from typing import Any

import numpy as np
from common import data, echo_loops, interval, peak_mb, show

from sonoloop import LineAgent
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import replay, resample

UNSEEN_SOURCES = "The POCUS Atlas", "doi.org"  # no shipped line model was trained on their clips
OTHER_FILES = (
    "lung-convex.mov",
    "ocular-linear.mp4",
    "apical-screen.mp4",
    "patient0001_4CH_half_sequence.nii.gz",
)
MODEL = next((word for word in sys.argv[1:] if word.endswith(".safetensors")), "neural")


def beliefs(frames: np.ndarray, **options: Any) -> list[Any]:
    agent = LineAgent(**{"model": MODEL} | options)
    return [step.belief for step, _ in replay(agent, frames, options.get("noise", 0.0))]


def psnr(frames: np.ndarray, valid: Any = slice(None), **options: Any) -> np.ndarray:
    """Of each frame, at most 60 dB."""
    error = np.array([belief.mean for belief in beliefs(frames, **options)]) - frames
    return -10 * np.log10(np.square(error[:, valid]).reshape(len(frames), -1).mean(1) + 1e-6)


def views() -> None:
    def both(path: Any, geometry: str | None = None) -> list[float]:
        stream, valid = resample(survey(path, geometry), (112, 112))
        frames = np.stack(list(islice(stream, 120)))
        ours, kalman = psnr(frames, valid).mean(), psnr(frames, valid, model="kalman").mean()
        show(
            path.name,
            neural=ours,
            kalman=kalman,
            golden=psnr(frames, valid, policy="golden").mean(),
        )
        return [ours, kalman]

    clips = json.loads((data() / "clips/clips.json").read_text())
    ours, kalman = np.transpose([
        both(data() / "clips" / name, clip["geometry"])
        for name, clip in clips.items()
        if any(source in clip["credit"] for source in UNSEEN_SOURCES)
    ])  # fmt: skip
    show("clips of unseen sources", neural=ours.mean(), over_kalman=interval(ours - kalman))
    for name in OTHER_FILES:
        both(data() / "formats" / name)


def rates() -> None:
    """Slower rates blend neighbouring frames, which is smoother than a real fast scanner."""
    for speed in (0.05, 0.25, 2, 3):
        figures = []
        for loop in LOOPS:
            whole, part = np.divmod(np.arange(0, len(loop) - 1, speed)[:80], 1)
            before, after = (loop[whole.astype(int) + n] for n in (0, 1))
            figures.append(psnr(before + part[:, None, None].astype("f") * (after - before)).mean())
        show(f"{speed} recorded frames a frame", psnr=np.mean(figures))
    frozen = [np.repeat(loop[:1], 64, 0) for loop in LOOPS]
    for noise in (0.0, 0.02):
        figures = np.mean([psnr(frames, noise=noise) for frames in frozen], 0)
        show(
            f"frozen, noise {noise}",
            at_16=figures[15],
            at_32=figures[31],
            from_48=figures[48:].mean(),
        )
    lost = [
        psnr(loop[:16])[4:].mean() - psnr(np.concatenate([still, loop[:16]]))[68:].mean()
        for still, loop in zip(frozen, LOOPS, strict=True)
    ]
    show("dB lost in frames 5 to 16 after a freeze", db=interval(np.array(lost)))


def findings() -> None:
    """From frame 10, a still mass of 4 samples by 3 lines lies anywhere that is mostly dark."""
    rng, delays, kept = np.random.default_rng(0), [], []
    for loop in [*LOOPS] * 3:
        row, line = rng.choice(np.argwhere(loop.mean(0)[:-4, :-2] < 0.1))
        frames, mass = loop[:48].copy(), np.s_[row : row + 4, line : line + 3]
        frames[10:, *mass] = 0.6
        run = beliefs(frames)
        crossed = next(t for t in range(10, 48) if run[t].measured[mass].any())
        delays.append(crossed - 10)
        for belief, plain in zip(run[crossed + 3 :], loop[crossed + 3 :], strict=False):
            kept.append(belief.mean[mass].mean() > (0.6 + plain[mass].mean()) / 2)
    show("a new mass", mean_delay=np.mean(delays), longest=max(delays), kept=np.mean(kept))


def endurance() -> None:
    gaps = [
        psnr(np.concatenate([before[:30], after[:15]]))[39:].mean() - psnr(after[:15])[9:].mean()
        for before, after in zip([LOOPS[-1], *LOOPS[:-1]], LOOPS, strict=True)
    ]
    show("frames 10 to 15 after a cut, less a fresh start, dB", mean=np.mean(gaps), worst=min(gaps))
    period, agent = np.concatenate([LOOPS[0][:50], LOOPS[0][50:0:-1]]), LineAgent(model=MODEL)
    for thousand in range(1, 21):
        steps = replay(agent, (frame for _ in range(10) for frame in period))
        error = [np.square(step.belief.mean - truth).mean() for step, truth in steps]
        if thousand in (1, 2, 20):
            show(f"thousand {thousand}", psnr=-10 * np.log10(error).mean(), peak_mb=peak_mb())


if __name__ == "__main__":
    LOOPS = [loop.astype(np.float32) for loop in echo_loops()]
    PARTS = {part.__name__: part for part in (views, rates, findings, endurance)}
    for name in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
        PARTS[name]()
