from itertools import islice

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_dilation
from support import beating, screen

import sonoloop
from sonoloop.acoustics.geometry import Sector, describe, inside
from sonoloop.files.cine import open_cine

SIZE, FAN = (300, 400), Sector(200, 10, 10, 280, -40, 40)
NAME = "ROE, RICHARD 1958-07-02"


@pytest.fixture(scope="module")
def clean():
    return screen(FAN, SIZE, 12)


def ink_of(draw, count, size=SIZE):
    pages = [Image.new("L", size[::-1]) for _ in range(count)]
    for time, page in enumerate(pages):
        draw(ImageDraw.Draw(page), time)
    return np.stack(pages) / np.float32(255)


def writing(size, shown=lambda time: True, speed=0, text=lambda time: NAME, at=(200, 190)):
    font = ImageFont.load_default(size)  # a typeface that the finder was not trained on

    def draw(pen, time):
        if shown(time):
            pen.text((at[0] + speed * time, at[1] - speed * time), text(time), 255, font, "mm")

    return draw


def ecg(pen, time):
    columns = np.arange(60, 340)
    rows = 235 - 22 * np.exp(-((((columns + 5 * time) % 90 - 45) / 2) ** 2))
    pen.line(list(zip(columns.tolist(), rows.tolist(), strict=True)), 255)


STYLES = {
    "white": (writing(13), 255),
    "dim": (writing(13), 130),
    "black": (writing(16), 0),
    "small": (writing(9), 255),
    "large": (writing(44, text=lambda time: "ROE 1958"), 255),
    "late": (writing(13, lambda time: time > 2), 255),
    "one frame": (writing(13, lambda time: time == 5), 255),
    "moving": (writing(13, speed=4), 255),
    "counter": (writing(13, text=lambda time: f"{37 * time:03d}"), 220),
    "trace": (ecg, 200),
}


def inspected(folder, frames, ink=0, grey=0, **options):
    np.save(folder / "loop.npy", np.rint(frames + ink * (grey - 1.0 * frames)).astype(np.uint8))
    return sonoloop.inspect(folder / "loop.npy", **options)


@pytest.mark.parametrize("style", STYLES)
def test_no_ink_reaches_any_frame(style, clean, tmp_path):
    draw, grey = STYLES[style]
    ink = ink_of(draw, len(clean))
    found = inspected(tmp_path, clean, ink, grey)
    drawn = ink.any(0)
    assert not (drawn & found.usable).any()
    assert np.array_equal(list(found.frames(hatched=False)), clean * found.usable)
    assert not (found.blanked & ~binary_dilation(drawn, np.ones((3, 3)), 32)).any()


def test_text_on_a_still_is_blanked(clean, tmp_path):
    ink = ink_of(writing(13), 1)
    assert not inspected(tmp_path, clean[:1], ink, 170).usable[ink[0] > 0].any()


def test_one_frame_of_a_long_loop_is_enough_and_a_given_geometry_is_no_way_round(clean, tmp_path):
    frames = np.tile(clean, (12, 1, 1))
    ink = ink_of(writing(13), 1)[0]
    frames[101] = np.maximum(frames[101], 255 * ink)  # not among the frames that are sampled
    assert not inspected(tmp_path, frames, geometry=describe(FAN)).usable[ink > 0].any()


def test_small_late_print_on_a_large_screen_is_blanked(clean, tmp_path):
    frames = np.stack([Image.fromarray(frame).resize((1440, 1080)) for frame in clean[:9]])
    ink = ink_of(writing(16, lambda time: time == 3, at=(700, 650)), 9, (1080, 1440))
    assert not inspected(tmp_path, frames, ink, 255).usable[ink.any(0)].any()


@pytest.mark.parametrize("count", [1, 12])
def test_clean_echoes_are_left_whole(count, clean, tmp_path):
    found = inspected(tmp_path, clean[:count], geometry=describe(FAN))
    assert np.array_equal(found.usable, inside(FAN, SIZE))
    assert np.array_equal(list(found.frames()), clean[:count])


def test_what_was_blanked_is_striped_and_never_black(clean, tmp_path):
    found = inspected(tmp_path, clean, ink_of(writing(13), len(clean)), 255)
    frames = np.stack(list(found.frames()))
    assert set(np.unique(frames[:, found.blanked])) == {56, 112}
    assert not frames[:, ~(found.usable | found.blanked)].any()


@pytest.mark.parametrize("number", [33, 34, 39, 40, 51, 55, 57, 59])
def test_real_tissue_is_not_taken_for_text(number, data):
    blanked = sonoloop.inspect(next(data.glob(f"echo/val/*-{number}.mkv"))).blanked
    assert not blanked[
        30 : 205 if number < 50 else 190
    ].any()  # between the probe's marker and the ECG


@pytest.mark.parametrize("clip", ["lung-04.mp4", "lung-28.gif", "lung-42.mp4"])
@pytest.mark.parametrize("row", [0.19, 0.35])
def test_a_small_dim_name_in_one_frame_of_real_tissue_is_blanked(clip, row, data, tmp_path):
    frames = np.stack(list(islice(open_cine(data / "clips" / clip).frames(), 8)))
    place = frames.shape[2] // 2, round(row * frames.shape[1])
    name = writing(9, lambda time: time == 3, text=lambda time: "van der Berg", at=place)
    ink = ink_of(name, len(frames), frames.shape[1:])
    grey = frames[ink > 0.5].mean() + 50
    found = inspected(tmp_path, frames, ink, grey, geometry="lines")
    assert found.usable[(ink > 0.5).any(0)].mean() < 0.1


def test_bright_echoes_in_a_still_are_not_taken_for_text(data):
    assert not sonoloop.inspect(data / "awkward/other/plus-bright-still.igs.mha").blanked.any()


@pytest.mark.parametrize("shape", [(16, 16), (32, 32), (64, 32), (112, 112)])
def test_odd_scan_lines_and_tiny_pictures_are_not_taken_for_text(shape, tmp_path, rng):
    frames, fired = 255 * beating(4, shape), rng.random((4, 1, shape[1])) < 0.1
    for other in (frames, 255 * beating(4, shape, 1), 255 * rng.random(frames.shape), 0, 255):
        assert inspected(tmp_path, np.where(fired, frames, other), geometry="lines").usable.all()


def test_a_name_on_a_tiny_picture_is_blanked(tmp_path):
    ink = ink_of(writing(10, text=lambda time: "ROE 58", at=(24, 30)), 3, (48, 48))
    found = inspected(tmp_path, 255 * beating(3, (48, 48)), ink, 255, geometry="lines")
    assert not found.usable[ink.any(0)].any()
