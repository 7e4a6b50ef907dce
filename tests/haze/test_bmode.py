import av
import numpy as np
import pytest
from scipy import stats
from scipy.ndimage import gaussian_filter
from support import FAN, cli, screen

import sonoloop
from sonoloop import Dehazer, InputError, dehaze
from sonoloop.acoustics.geometry import describe, inside
from sonoloop.haze import estimator as bmode

LOOP = screen(frames=12, text="DOE^JANE") / np.float32(255)
REGION = inside(FAN, LOOP.shape[1:])


def test_metrics_match_closed_forms(rng):
    a, b = rng.normal(2, 1, 200_000), rng.normal(0, 1, 200_000)
    apart = 2 * stats.norm.cdf(1) - 1
    assert sonoloop.gcnr(a, b) == pytest.approx(apart, abs=0.01)
    assert sonoloop.ks(a, b) == pytest.approx(apart, abs=0.01)
    assert sonoloop.cnr(a, b) == pytest.approx(2**0.5, abs=0.01)
    speckle = gaussian_filter(rng.normal(size=(400, 400)), (1.5, 3))
    widths = [sonoloop.speckle_width(speckle, axis) for axis in (0, 1)]
    assert widths == pytest.approx(np.array([1.5, 3]) * 4 * np.log(2) ** 0.5, rel=0.05)
    with pytest.raises(InputError, match="empty"):
        sonoloop.gcnr([], b)


def test_only_the_region_changes_and_only_ever_darkens():
    before = LOOP.copy()
    clear = dehaze(LOOP)
    assert np.array_equal(LOOP, before)
    assert np.array_equal(clear[:, :20, :60], LOOP[:, :20, :60])
    assert np.array_equal(dehaze(LOOP, geometry=FAN)[:, ~REGION], LOOP[:, ~REGION])
    assert ((clear >= 0) & (clear <= LOOP)).all()
    assert np.array_equal(dehaze(LOOP, strength=0), LOOP)
    assert LOOP.mean() > dehaze(LOOP, 0.5).mean() > clear.mean()


@pytest.mark.parametrize("shape", [(1, 1), (5, 40), (33, 47), (3, 301, 530)])
def test_any_size_keeps_its_shape_and_type(shape, rng):
    frames = rng.random(shape)
    clear = dehaze(frames)
    assert (clear.shape, clear.dtype) == (shape, frames.dtype)
    assert np.array_equal(dehaze(0 * frames), 0 * frames)


@pytest.mark.parametrize(
    ("frames", "strength", "cause"),
    [
        (LOOP * 255, 1, "255"),
        (LOOP * np.nan, 1, "NaN"),
        (LOOP[0, 0], 1, "row"),
        (LOOP, -1, "strength"),
    ],
)
def test_bad_input_is_named(frames, strength, cause):
    with pytest.raises(InputError, match=cause):
        dehaze(frames, strength)


def test_the_stream_follows_the_whole_loop_form():
    stream = Dehazer()
    live = np.stack([stream(frame) for frame in LOOP])
    assert abs(live - dehaze(LOOP)).mean() < 0.4 * (LOOP - live).mean()
    with pytest.raises(InputError, match="reset"):
        stream(LOOP[0, 1:])
    stream.reset()
    assert not stream(0 * LOOP[0]).any()
    assert np.array_equal(stream(LOOP[0]), live[0])


@pytest.mark.parametrize("at_once", [1, 3, 8])
@pytest.mark.parametrize("length", [2, 9, 12])
def test_smoothing_in_batches_equals_smoothing_the_whole_loop(at_once, length, monkeypatch):
    monkeypatch.setattr(bmode, "AT_ONCE", length)
    whole = dehaze(LOOP[:length], geometry=FAN)
    monkeypatch.setattr(bmode, "AT_ONCE", at_once)
    np.testing.assert_allclose(dehaze(LOOP[:length], geometry=FAN), whole, atol=1e-5)


def test_the_command_streams_the_same_result_and_blanks_the_rest(tmp_path):
    np.save(path := tmp_path / "loop.npy", LOOP)
    figures = cli("dehaze", path, "--geometry", describe(FAN), "--out", tmp_path, "--json").json
    clear, haze = (np.load(tmp_path / f"{name}.npy") for name in ("dehazed", "haze"))
    assert (figures["kind"], figures["frames"]) == ("b-mode", 12)
    assert np.array_equal(clear + haze, np.rint(255 * LOOP * REGION))
    assert abs(clear - 255 * dehaze(LOOP, geometry=FAN) * REGION).max() < 0.51
    assert 'type="range"' in (tmp_path / "report.html").read_text()


def test_training_needs_marks_and_writes_a_usable_model(tmp_path):
    (folder := tmp_path / "loops").mkdir()
    for name in "abc":
        np.save(folder / f"{name}.npy", LOOP[:3])
    arguments = "train", "haze", folder, "--steps", 2, "--out", tmp_path, "--json"
    assert cli(*arguments).refused("regions.npz")
    for name in "bc":
        marks = {"septum": LOOP[:1] > 0.4, "cavity": REGION & (LOOP[:1] < 0.2)}
        np.savez(folder / f"{name}-regions.npz", frames=[0], **marks)
    assert dehaze(LOOP, model=cli(*arguments).json["model"]).shape == LOOP.shape


def test_real_haze_goes_and_a_mass_stays(data):
    with av.open(str(data / "echo/val/hazy-31.mkv")) as video:
        loop = np.stack([f.to_ndarray(format="gray") for f in video.decode()])[:12] / np.float32(
            255
        )
    marks = np.load(data / "echo/val/hazy-31-regions.npz")
    septum, cavity, time = marks["septum"][0], marks["cavity"][0], marks["frames"][0]
    clear = dehaze(loop)
    before, after = (sonoloop.gcnr(x[time][septum], x[time][cavity]) for x in (loop, clear))
    assert after > before + 0.1
    row, column = np.mean(cavity.nonzero(), 1)
    mass = np.hypot(*np.ogrid[-row : 256 - row, -column : 256 - column])[:256, :256] < 5
    assert (dehaze((loop + 0.2 * mass).clip(0, 1)) - clear)[:, mass].mean() > 0.75 * 0.2
