import tracemalloc

import numpy as np
import pytest
from support import beating
from viewer.reading import contents

from sonoloop.report import frames as storing
from sonoloop.report.frames import Frames
from sonoloop.report.page import Section, settings_section, write_page
from sonoloop.report.player import Layer, Panel, Player


def page_of(path, frames):
    write_page(path, "", {}, [Section("", player=Player([Panel("", Layer(frames))]))])
    return path


def test_pictures_survive_in_order_and_masks_exactly(tmp_path, rng):
    loop, masks = beating(40), rng.random((40, 3, 50)) < 0.1
    stored = contents(page_of(tmp_path / "a.html", Frames.of(loop)))[2][0]
    assert abs(np.array(stored) - 255 * loop).mean() < 1.5
    assert np.array_equal(
        contents(page_of(tmp_path / "a.html", Frames.of(masks)))[2][0], 255 * masks
    )


def test_values_span_the_scale():
    values = np.array([[-np.inf, -30, -20, 0, np.inf, np.nan]])
    assert Frames(1, -30, 0).levels(values).tolist() == [[0, 0, 85, 255, 255, 0]]
    with pytest.raises(ValueError, match="follows"):
        Frames.of([values, values.T])


@pytest.mark.parametrize("dark", [0, 1])
def test_a_long_recording_keeps_to_its_size_in_flat_memory(tmp_path, monkeypatch, rng, dark):
    """A black first frame says nothing of the size of the rest."""
    monkeypatch.setattr(storing, "MOST_BYTES", 9_000_000)
    frames, picture = Frames(900), rng.integers(0, 256, (400, 400), np.uint8)
    tracemalloc.start()
    for number in range(900):
        frames.append(picture * np.uint8(number >= dark))
    path = page_of(tmp_path / "a.html", frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7e6
    assert 8e6 < path.stat().st_size < 1.25 * 9e6 * 4 / 3


def test_settings_leave_out_only_what_has_no_value():
    table = settings_section({"seed": 0, "dehaze": False, "task": None, "shape": (8, 9)}).table
    assert table[1:] == [("seed", 0), ("dehaze", "no"), ("shape", "8, 9")]
