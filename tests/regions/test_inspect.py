from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import FAN, cli, save_video, screen

import sonoloop
from sonoloop.acoustics.geometry import describe, inside, parse
from sonoloop.files import survey as surveys
from sonoloop.files.pixels import Cine, StatedRegion

SIZE = (160, 200)


def saved(folder, frames, name="loop.npy"):
    np.save(folder / name, frames)
    return folder / name


def stating(monkeypatch, frames, **stated):
    monkeypatch.setattr(surveys, "open_cine", lambda *_: Cine(lambda: iter(frames), **stated))
    return sonoloop.inspect("stated")


def test_a_split_screen_gives_its_first_image_and_names_the_other(tmp_path):
    path = saved(tmp_path, np.concatenate([screen(), screen()[::-1]], 2))
    found = sonoloop.inspect(path)
    (other,) = found.others
    assert [parse(text, SIZE).x for text in (found.geometry, other)] == pytest.approx(
        [100, 300], abs=3
    )
    assert f"--geometry {other}" in found.notes[0]
    assert not found.usable[:, 200:].any()
    assert not sonoloop.inspect(path, other).usable[:, :200].any()


def test_each_stated_region_has_its_own_scale(monkeypatch):
    regions = (
        StatedRegion((0, 159, 0, 199), (1e-3, 1e-3)),
        StatedRegion((0, 159, 200, 399), (5e-4, 5e-4)),
    )
    found = stating(monkeypatch, np.concatenate([screen()] * 2, 2), regions=regions)
    assert found.pixel_mm == (1, 1)
    assert sonoloop.inspect("stated", found.others[0]).pixel_mm == (0.5, 0.5)


def test_a_stated_outline_and_a_stated_aspect_come_first(monkeypatch):
    narrow = replace(FAN, left=-20.0, right=20.0)
    regions = (StatedRegion((0, 159, 0, 199), geometry=narrow),)
    assert stating(monkeypatch, screen(), regions=regions).geometry == describe(narrow)
    assert parse(stating(monkeypatch, screen(), aspect=1.1).geometry, SIZE).aspect == 1.1


def test_a_stated_region_that_does_not_fit_the_picture_is_dropped_with_its_scale(monkeypatch):
    regions = (StatedRegion((5, 80, 50, 150), (1e-3, 1e-3)),)
    found = stating(monkeypatch, screen(), regions=regions, pixel_size=(1e-3, 1e-3))
    assert found.pixel_mm is None
    assert "do not fit" in found.notes[0]
    assert found.usable.sum() > 0.9 * inside(FAN, SIZE).sum()


def test_a_depth_gives_millimetres_and_a_rate_gives_times(tmp_path):
    path = save_video(tmp_path / "loop.mkv", screen())
    found = sonoloop.inspect(path, describe(replace(FAN, aspect=1.5)), depth=66)
    assert found.pixel_mm == pytest.approx((0.5, 0.75))  # a line is 132 pixels long
    assert found.figures()["depth_mm"] == pytest.approx(66)
    assert found.times == pytest.approx(np.arange(8) / 25)
    with pytest.raises(sonoloop.InputError, match="millimetres"):
        sonoloop.inspect(path, depth=0.15)


def test_echoes_outside_a_narrow_geometry_are_reported(tmp_path):
    path = saved(tmp_path, screen())
    narrow = surveys.survey(path, describe(replace(FAN, left=-38 / 3, right=38 / 3)))
    assert narrow.share_outside == pytest.approx(2 / 3, abs=0.05)
    assert surveys.survey(path).share_outside < 0.01


def desktop(background, colour):
    frames = []
    for time in range(6):
        pen = ImageDraw.Draw(page := Image.new("L", (640, 400), background))
        pen.rectangle([0, 0, 640, 24], 90)
        pen.rectangle([0, 24, 120, 400], 140)
        for row in range(20):
            line = f"{1000 + 37 * (row + time)}  ROE, RICHARD  1958-07-02  echo, ward {row + time}"
            pen.text((130, 30 + 18 * row), line, colour, font_size=14)
        frames.append(np.asarray(page))
    return np.stack(frames)


@pytest.mark.parametrize(
    "frames",
    [desktop(245, 20), desktop(0, 220), np.zeros((2, 90, 90), np.uint8), 200 * inside(FAN, SIZE)],
    ids=["light desktop", "dark desktop", "blank", "mask"],
)
def test_what_is_not_ultrasound_is_refused_with_the_way_out(frames, tmp_path):
    with pytest.raises(sonoloop.InputError, match="--geometry"):
        sonoloop.inspect(saved(tmp_path, frames.astype(np.uint8)))


def test_the_contact_sheet_shows_every_recording_and_names_none(tmp_path):
    (ward := tmp_path / "ward").mkdir()
    saved(ward, screen(), "Roe-Richard.npy")
    saved(ward, np.zeros((2, 90, 90), np.uint8), "Zoe-Jane.npy")
    result = cli("inspect", ward, "--out", tmp_path / "out", "--json")
    read, refused = result.json["recordings"]
    assert read["geometry"] == sonoloop.inspect(ward / "Roe-Richard.npy").geometry
    assert "no imaged region" in refused["refused"]
    page = (tmp_path / "out/report.html").read_text()
    assert read["geometry"] in page and "no imaged region" in page
    assert not any(name in page + result.out for name in ("Roe-Richard", "Zoe-Jane"))
    assert cli("inspect", ward / "Zoe-Jane.npy", "--out", tmp_path / "none").refused("no imaged")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("name", "left", "right"), [("wide-fan.npz", -80, 80), ("apex-down.npz", 142, 218)]
)
def test_unusual_fans(name, left, right, data):
    fan = parse(sonoloop.inspect(data / "awkward/other" / name).geometry, SIZE)
    assert (fan.left, fan.right) == pytest.approx((left, right), abs=2)


def test_a_duplex_screen_gives_the_fan_and_its_stated_scale(data):
    found = sonoloop.inspect(data / "awkward/other/duplex.dcm")
    assert found.geometry.startswith("sector") and not found.usable[112:].any()
    assert found.pixel_mm == pytest.approx((0.5, 0.5))


def test_pydicoms_curved_probe_is_upright():
    from pydicom import examples

    fan = parse(sonoloop.inspect(examples.get_path("palette_color")).geometry, SIZE)
    assert fan.y < 60 and -50 < fan.left < -20 and 20 < fan.right < 50
