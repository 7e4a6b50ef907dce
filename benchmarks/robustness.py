"""The line agent away from home: other anatomy, a cut between patients, and 20,000 frames."""

import numpy as np
from common import data, echo_loops, peak_mb, show

from sonoloop import LineAgent
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import errors, replay, resample


def psnr(frames: np.ndarray, valid: np.ndarray | slice = slice(None), **options: str) -> np.ndarray:
    steps = replay(LineAgent(**options), frames)
    return np.array([errors(s.belief.mean[valid], truth[valid])["psnr"] for s, truth in steps])


for name in (
    "lung-convex.mov",
    "ocular-linear.mp4",
    "apical-screen.mp4",
    "patient0001_4CH_half_sequence.nii.gz",
):
    stream, valid = resample(survey(data() / "formats" / name), (112, 112))
    frames = np.stack(list(stream))
    show(name, **{model: psnr(frames, valid, model=model).mean() for model in ("neural", "kalman")})

loops = echo_loops()
gaps = [
    psnr(np.concatenate([before[:30], after[:15]]))[39:].mean() - psnr(after[:15])[9:].mean()
    for before, after in zip([loops[-1], *loops[:-1]], loops, strict=True)
]
show("frames 10 to 15 after a cut, less a fresh start, dB", mean=np.mean(gaps), worst=min(gaps))

period = np.concatenate([loops[0][:50], loops[0][50:0:-1]])
agent = LineAgent()
for thousand in range(1, 21):
    steps = replay(agent, (frame for _ in range(10) for frame in period))
    quality = np.mean([errors(s.belief.mean, truth)["psnr"] for s, truth in steps])
    if thousand in (1, 2, 20):
        show(f"thousand {thousand}", psnr=quality, peak_mb=peak_mb())
