import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import save_file
from support import FAN, beating, cli, screen

import sonoloop
from sonoloop.acoustics.geometry import Sector, describe
from sonoloop.files.cine import bundled_loop
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import replay, resample
from sonoloop.lines.tasks.beats import Fall, ejection_fraction, falls
from sonoloop.lines.tasks.simpson import samples, simpson_volume

torch = pytest.importorskip("torch")

from sonoloop.lines.networks.segmenter import Segmenter  # noqa: E402
from sonoloop.lines.tasks.log import VentricleLog  # noqa: E402
from sonoloop.lines.tasks.ventricle import Ventricle  # noqa: E402

SECTOR = Sector(0, 0, 5, 140, -45, 45)


@pytest.fixture(scope="module")
def heart():
    """The apical loop that comes with pydicom, on which nothing was trained."""
    return np.stack([*resample(survey(bundled_loop()), (112, 112)).frames])


def scanned(frames, task="ventricle", **options):
    agent = sonoloop.LineAgent(frames.shape[1:], task=task, **options)
    beliefs = [step.belief for step, _ in replay(agent, frames)]
    return beliefs, VentricleLog.of(agent, beliefs)


@given(st.floats(30, 45), st.floats(12, 24), st.floats(-0.4, 0.4))
def test_simpsons_rule_gives_an_ellipsoids_volume(length, width, tilt):
    position, area = samples(SECTOR, (112, 112))
    down, across = np.moveaxis(position - [80, 0], -1, 0)
    along, aside = (
        down * np.cos(tilt) + across * np.sin(tilt),
        across * np.cos(tilt) - down * np.sin(tilt),
    )
    inside = np.hypot(along / length, aside / width) < 1
    assert area[inside].sum() == pytest.approx(np.pi * length * width, rel=0.02)
    volume = 4 / 3 * np.pi * length * width**2
    assert simpson_volume(inside, SECTOR) == pytest.approx(volume, rel=0.035)


def cosine(first, last):
    """Peaks at frames 8, 48, ... and troughs at 28, 68, ..."""
    area = 3 + np.cos(2 * np.pi * (np.arange(first, last + 1) - 8) / 40)
    return area, np.full(len(area), 0.01)


def test_only_falls_that_turn_at_both_ends_are_beats():
    assert falls(*cosine(0, 99), True) == [Fall(8, 28), Fall(48, 68)]
    assert falls(*cosine(15, 80), True) == [Fall(33, 53)]
    assert not falls(*cosine(17, 57), True)  # the end of one beat, and the start of the next
    assert not falls(np.ones(50), np.zeros(50), True)
    assert not falls(cosine(0, 99)[0], np.ones(100), True)  # it is within the sampling error


def test_a_clip_from_diastole_to_systole_is_one_beat():
    assert falls(*cosine(8, 28), True) == [Fall(0, 20, whole=False)]
    assert falls(np.array([2.0, 1.0]), np.zeros(2), True) == [Fall(0, 1, whole=False)]
    assert not falls(np.array([1.0, 2.0]), np.zeros(2), True)
    assert not falls(*cosine(8, 28), False)


def test_the_fractions_interval_widens_with_the_sampling_error():
    fraction, low, high = ejection_fraction(120, 48)
    _, lower, higher = ejection_fraction(120, 48, (0.05, 0.05))
    assert fraction == pytest.approx(0.6)
    assert 0 < lower < low < fraction < high < higher < 1


def strangers():
    rng = np.random.default_rng(0)
    return {
        "ring": beating(12),
        "speckle": np.repeat(rng.rayleigh(0.2, (1, 112, 112)), 12, 0).clip(0, 1),
        "noise": rng.random((12, 112, 112)),
        "black": np.zeros((12, 112, 112)),
    }


@pytest.mark.parametrize("name", [*strangers(), "upside down", "on its side"])
def test_anything_but_an_apical_heart_gets_no_number(name, heart):
    turned = {"upside down": heart[:12, ::-1], "on its side": heart[:12].mT}
    beliefs, log = scanned((strangers() | turned)[name].astype(np.float32))
    for belief in beliefs:
        assert belief.value is belief.value_std is belief.finding.mask is None
        assert belief.finding.reason
    figures = log.figures()
    assert (figures["area"], figures["beats"], figures["view"]) == ([], [], "other")
    assert "apical" in log.lines()[0]


def test_the_view_is_judged_by_the_measurement_and_not_by_the_reconstruction(heart):
    task, blank = Ventricle(), scanned(strangers()["speckle"][:1].astype(np.float32), budget=56)[0]
    _, belief = task.assess(task.start(), replace(blank[0], mean=heart[0]))
    assert belief.value is None


def test_a_mirrored_heart_is_read_as_the_heart_itself(heart):
    (plain,), _ = scanned(heart[:1], budget=112)
    (mirrored,), log = scanned(heart[:1, :, ::-1], budget=112)
    assert (plain.finding.view, mirrored.finding.view) == ("apical", "mirrored")
    assert mirrored.value == pytest.approx(plain.value, rel=1e-3)
    assert np.array_equal(mirrored.finding.mask[:, ::-1], plain.finding.mask)
    assert any("mirrored" in line for line in log.lines())


def test_the_number_stops_when_the_probe_leaves_the_heart(heart):
    beliefs, log = scanned(np.concatenate([heart[:16], beating(10)]))
    assert beliefs[15].value is not None
    assert all(belief.value is None for belief in beliefs[16:])
    assert log.figures()["area"][16:] == [None] * 10


def test_hindsight_mends_the_cold_start(heart):
    whole, sparse = (scanned(heart[:20], budget=budget)[1] for budget in (112, 7))
    np.testing.assert_allclose(sparse.series("area"), whole.series("area"), rtol=0.12)


def test_an_agent_with_the_task_pickles(heart):
    agent = sonoloop.LineAgent(budget=28, task="ventricle")
    list(replay(agent, heart[:3]))
    twin = pickle.loads(pickle.dumps(agent))
    ours, theirs = (next(replay(each, heart[3:]))[0].belief for each in (agent, twin))
    assert ours.value == theirs.value > 0


def test_a_known_scale_gives_square_centimetres_and_millilitres(heart):
    (belief,), _ = scanned(heart[:1], Ventricle(SECTOR, in_millimetres=True), budget=112)
    sector_cm2 = np.pi / 4 * (14**2 - 0.5**2)
    assert belief.finding.area_cm2 == pytest.approx(belief.value * sector_cm2, rel=0.03)
    by_the_mask = simpson_volume(belief.finding.mask, SECTOR) / 1000
    assert belief.finding.volume_ml == pytest.approx(by_the_mask, rel=0.1)


def test_the_command_says_why_there_is_no_number(tmp_path):
    np.save(path := tmp_path / "loop.npy", screen(frames=10))
    result = cli("scan", path, "--task", "ventricle", "--out", tmp_path)
    assert "do not show an apical" in result.out + result.err
    assert "do not show an apical" in (tmp_path / "report.html").read_text()


def test_a_segmenter_of_format_1_gives_the_recorded_result(tmp_path):
    rng, widths = np.random.default_rng(0), [16, 24]
    shapes = sorted((name, x.shape) for name, x in Segmenter(widths).state_dict().items())
    weights = {name: rng.normal(0, 0.1, shape).astype(np.float16) for name, shape in shapes}
    header = {"format": 1, "kind": "ventricle", "settings": {"widths": widths}}
    save_file(weights, path := tmp_path / "old.safetensors", {"sonoloop": json.dumps(header)})
    images = torch.tensor(rng.random((1, 112, 112), np.float32))
    recorded = [[0.0871, -0.061, 0.067, 0.0592], [-0.0012, 0.0113, -0.1004]]
    for image, expected in zip((images, images[:, :90, :60]), recorded, strict=True):
        odds = Segmenter.load(path)(image)[0, ::30, 40]
        assert odds.tolist() == pytest.approx(expected, abs=1e-3)
    assert sonoloop.LineAgent(task=str(path)).task.segmenter.settings["widths"] == widths


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_both_networks_train_and_are_then_used(tmp_path, device, heart):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    (stills := tmp_path / "stills").mkdir()
    for number, picture in enumerate(screen(frames=3)):
        Image.fromarray(picture).save(stills / f"patient{number}.png")
        mask = ((picture > 0) & (picture < 40)).astype(np.uint8)
        Image.fromarray(mask).save(stills / f"patient{number}_gt.png")
    np.save(loop := tmp_path / "loop.npy", screen(frames=4))
    (views := tmp_path / "views.json").write_text('{"loop.npy": {"view": "lung"}}')
    common = stills, "--loops", loop, "--geometry", describe(FAN), "--steps", 3, "--batch-size", 2
    common += "--device", device, "--out", tmp_path, "--json"
    assert cli("train", "ventricle", *common).refused("--from")
    outlines = cli("train", "ventricle", *common, "--from", "default").json
    check = cli("train", "view", *common, "--views", views, "--from", "default").json
    assert np.isfinite([outlines["loss"], check["loss"]]).all()
    task = Ventricle(segmenter=outlines["model"], view_check=check["model"], device=device)
    assert scanned(heart[:1], task, budget=112)[0][0].finding.view == "apical"


def test_a_gpu_measures_what_the_cpu_does(heart):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    areas = [
        scanned(heart[:1], Ventricle(device=d), budget=112)[0][0].value for d in ("cpu", "cuda")
    ]
    assert areas[0] == pytest.approx(areas[1], rel=0.01)


def test_the_camus_cine_gives_its_one_beat(data, tmp_path):
    path = data / "formats/patient0001_4CH_half_sequence.nii.gz"
    figures = cli("scan", path, "--task", "ventricle", "--out", tmp_path, "--json").json
    (beat,) = figures["beats"]
    # The cardiologists' masks have 33,363 pixels of 0.308 mm in the first frame.
    assert figures["area_low_cm2"][0] < 33363 * 0.0308**2 < figures["area_high_cm2"][0]
    assert beat["ejection_fraction_low"] < 0.62 < beat["ejection_fraction_high"]


@pytest.mark.parametrize("name", ["formats/ocular-linear.mp4", "clips/parasternal-1.mp4"])
def test_real_clips_of_other_views_get_no_number(data, name):
    frames = np.stack([*resample(survey(data / name), (112, 112)).frames])
    assert all(belief.value is None for belief in scanned(frames[:20])[0])
