import json
import pickle
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import cli

from sonoloop import Dehazer, InputError, dehaze, gcnr
from sonoloop.acoustics.conversion import to_lines
from sonoloop.acoustics.geometry import Linear, Sector, describe, inside
from sonoloop.files.cine import bundled_loop, open_cine
from sonoloop.files.survey import survey
from sonoloop.haze import estimator
from sonoloop.haze.bmode import split_haze
from sonoloop.haze.lines import LineDehazer
from sonoloop.haze.window import resize


def read(path, most=12):
    return np.stack(list(islice(open_cine(path).frames(), most))) / np.float32(255)


def speckle(shape, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    grey = np.log10((gaussian_filter(parts, (0.9, 1.5), axes=(-2, -1)) ** 2).sum(0)) / 10
    return (grey - grey.mean()).astype(np.float32)


# pydicom's apical loop, brightened, under a veil of haze. Its text stays outside the fan.
FAN = Sector(x=169, y=7, near=18, far=194, left=-42, right=42)
SCREEN = read(bundled_loop())
REGION = inside(FAN, SCREEN.shape[1:])
ROWS, COLUMNS = np.indices(REGION.shape)
VEIL = np.exp(-(((ROWS - 60) / 80) ** 2)) * (0.3 + 0.4 * speckle(REGION.shape)) * REGION
LOOP = np.maximum(1.7 * SCREEN, VEIL).clip(0, 1).astype(np.float32)
CAVITY = np.hypot((ROWS - 92) / 2, COLUMNS - 183) < 8


def streamed(frames, **options):
    return np.stack([*map(Dehazer(**options), frames)])


both_forms = pytest.mark.parametrize("form", [dehaze, streamed])


@both_forms
def test_haze_goes_and_only_the_region_ever_darkens(form):
    before = LOOP.copy()
    clear = form(LOOP, geometry=FAN)
    assert np.array_equal(LOOP, before)
    assert clear[:, CAVITY].mean() < 0.6 * LOOP[:, CAVITY].mean()
    assert clear[LOOP > 0.6].mean() > 0.95 * LOOP[LOOP > 0.6].mean()
    assert np.array_equal(clear[:, ~REGION], LOOP[:, ~REGION])
    assert ((clear >= 0) & (clear <= LOOP)).all()
    assert np.array_equal(form(LOOP, strength=0), LOOP)
    assert LOOP.mean() > form(LOOP, strength=0.5, geometry=FAN).mean() > clear.mean()


@pytest.mark.parametrize("axis", [1, 2])
def test_an_inverted_or_mirrored_heart_loses_the_same_haze(axis):
    plain, turned = dehaze(LOOP), np.flip(dehaze(np.flip(LOOP, axis)), axis)
    assert abs(turned - plain).mean() < 0.4 * (LOOP - plain).mean()


@both_forms
@pytest.mark.parametrize("radius", [3, 10])
def test_a_faint_mass_keeps_its_contrast(form, radius):
    mass = np.hypot(ROWS - 88, COLUMNS - 184) < radius
    marked = (LOOP + 0.15 * mass).clip(0, 1)
    kept = (form(marked, geometry=FAN) - form(LOOP, geometry=FAN))[:, mass].mean() / 0.15
    assert 0.75 < kept < 1.4


@both_forms
@pytest.mark.parametrize("geometry", [FAN, Linear(60, 260, 20, 200)])
@pytest.mark.parametrize("grey", [0.2, 0.5])
def test_even_speckle_is_left_exactly_as_it_was(form, geometry, grey):
    even = (grey + speckle((3, *REGION.shape))).clip(0, 1) * inside(geometry, REGION.shape)
    assert np.array_equal(form(even, geometry=geometry), even)


def test_the_split_says_how_sure_it_is_and_why_it_declines():
    split = split_haze(LOOP, geometry=FAN)
    assert np.array_equal(split.tissue, dehaze(LOOP, geometry=FAN))
    np.testing.assert_allclose(split.tissue + split.haze, LOOP, atol=1e-6)
    assert split.reason is None
    assert not split.confidence[:, ~REGION].any()
    assert split.confidence[:, REGION & (ROWS > 150)].mean() > 0.8
    buried = split_haze(np.maximum(LOOP, 1.7 * VEIL).clip(0, 1), geometry=FAN)
    near = REGION & (ROWS < 110)
    assert buried.confidence[:, near].mean() < split.confidence[:, near].mean() - 0.05
    even = split_haze((0.4 + speckle(REGION.shape)).clip(0, 1) * REGION, geometry=FAN)
    assert "apical" in even.reason
    assert not even.confidence.any()
    assert "region" in split_haze(0 * LOOP[0]).reason
    assert "strength" in split_haze(LOOP[0], 0, geometry=FAN).reason


@pytest.mark.parametrize("shape", [(1, 1), (5, 40), (33, 47), (3, 301, 530)])
def test_any_size_keeps_its_shape_and_type(shape, rng):
    frames = rng.random(shape)
    for geometry in (None, Linear(0, shape[-1], 0, shape[-2])):
        clear = dehaze(frames, geometry=geometry)
        assert (clear.shape, clear.dtype) == (shape, frames.dtype)
    assert np.array_equal(dehaze(0 * frames), 0 * frames)


@pytest.mark.parametrize("shape", [(128, 128), (300, 50), (7, 411)])
def test_resizing_matches_pillow(shape, rng):
    values = rng.random((171, 90), np.float32)
    expected = Image.fromarray(values).resize(shape[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize(values, shape), expected, atol=1e-5)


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


def test_the_stream_follows_the_whole_loop_form_and_can_be_pickled():
    stream = Dehazer()
    live = np.stack([stream(frame) for frame in LOOP])
    assert abs(live - dehaze(LOOP)).mean() < 0.4 * (LOOP - live).mean()
    assert (stream.last.confidence.shape, stream.last.reason) == (REGION.shape, None)
    assert np.array_equal(pickle.loads(pickle.dumps(stream))(LOOP[0]), stream(LOOP[0]))
    with pytest.raises(InputError, match="reset"):
        stream(LOOP[0, 1:])
    stream.reset()
    assert not stream(0 * LOOP[0]).any()
    assert np.array_equal(stream(LOOP[0]), live[0])


def test_frames_on_their_lines_lose_what_the_pictures_lose():
    on_lines = to_lines(FAN, (112, 96), REGION)
    stream = LineDehazer(FAN, (112, 96))
    found = np.stack([on_lines(frame) - stream(on_lines(frame)) for frame in LOOP])
    expected = np.stack([*map(on_lines, LOOP - streamed(LOOP, geometry=FAN))])
    assert abs(found - expected).mean() < 0.3 * expected.mean()
    assert stream.last.confidence.shape == (112, 96)
    with pytest.raises(InputError, match="depth, line"):
        stream(np.zeros((96, 112)))


@pytest.mark.parametrize("at_once", [1, 3, 8])
@pytest.mark.parametrize("length", [2, 9, 12])
def test_smoothing_in_batches_equals_smoothing_the_whole_loop(at_once, length, monkeypatch):
    monkeypatch.setattr(estimator, "AT_ONCE", length)
    whole = dehaze(LOOP[:length], geometry=FAN)
    monkeypatch.setattr(estimator, "AT_ONCE", at_once)
    np.testing.assert_allclose(dehaze(LOOP[:length], geometry=FAN), whole, atol=1e-5)


def test_the_command_gives_the_same_result_and_blanks_the_rest(tmp_path):
    loop = np.rint(255 * LOOP).astype(np.uint8)
    np.save(path := tmp_path / "Roe_Mary.npy", loop)
    figures = cli("dehaze", path, "--geometry", describe(FAN), "--out", tmp_path, "--json").json
    assert (figures["kind"], figures["frames"], figures["reason"]) == ("b-mode", 12, None)
    clear, haze, confidence = (
        np.load(tmp_path / f"{name}.npy") for name in ("dehazed", "haze", "confidence")
    )
    usable = survey(path, describe(FAN)).usable
    split = split_haze(loop * usable / 255, geometry=FAN)
    assert np.array_equal(clear + haze, loop * usable)
    assert abs(clear - 255 * split.tissue).max() < 0.51
    assert abs(confidence - 255 * split.confidence * usable).max() < 0.51
    report = (tmp_path / "report.html").read_text()
    assert "Unresolved" in report
    assert "Roe_Mary" not in report


def test_several_files_each_get_a_result_or_a_reason(tmp_path):
    files = [tmp_path / f"Roe_{name}.npy" for name in ("heart", "liver", "damaged")]
    np.save(files[0], LOOP[:2])
    np.save(files[1], (0.4 + speckle((2, *REGION.shape))).clip(0, 1))
    files[2].write_text("not an array")
    result = cli("dehaze", *files, "--geometry", describe(FAN), "--out", out := tmp_path / "out")
    assert result.status
    assert "Roe_damaged" in result.err
    assert result.out.count("Nothing was removed: it does not look like an apical") == 1
    assert [np.load(out / f"recording-{n}/haze.npy").any() for n in (1, 2)] == [True, False]
    assert not any("Roe_" in page.read_text() for page in out.rglob("*.html"))


@both_forms
def test_real_haze_goes_and_a_hidden_wall_is_marked(form, data):
    loop = read(data / "echo/val/hazy-31.mkv")
    marks = np.load(data / "echo/val/hazy-31-regions.npz")
    septum, cavity, time = marks["septum"][0], marks["cavity"][0], marks["frames"][0]
    before, after = (gcnr(x[time][septum], x[time][cavity]) for x in (loop, form(loop)))
    assert after > before + 0.1
    apex = split_haze(loop).confidence[time, 25:70, 105:150]
    assert (apex < estimator.UNRESOLVED).mean() > 0.3


def test_other_organs_and_views_are_left_alone(data):
    views = json.loads((data / "clips/clips.json").read_text())
    hearts = [
        name for name, label in views.items() if label["view"] in ("parasternal", "subcostal")
    ]
    others = "lung-convex.mov", "phantom-jpeg.dcm", "ocular-linear.mp4"
    for path in [*(data / "clips" / n for n in hearts), *(data / "formats" / n for n in others)]:
        frames = read(path, 6)
        assert np.array_equal(dehaze(frames), frames), path.name
