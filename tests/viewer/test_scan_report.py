"""What the report of `sonoloop scan` says and holds."""

import numpy as np
import pytest
from support import FAN, cli, screen
from viewer.reading import contents

from sonoloop import load_run
from sonoloop.acoustics.geometry import describe, inside
from sonoloop.report.panels import HEADER, LinePanels
from sonoloop.report.quality import worst_frames


def scan(folder, pictures, *options):
    np.save(folder / "loop.npy", pictures)
    arguments = folder / "loop.npy", "--out", folder / "out", "--model", "interpolate", *options
    assert cli("scan", *arguments).status == 0
    return contents(folder / "out" / "report.html")


def panels_of(layout):
    players = [section["player"] for section in layout["sections"] if section["player"]]
    return {panel["label"]: panel for player in players for panel in player["panels"]}


def test_panels_hold_the_run_and_the_recording_at_its_own_size(tmp_path):
    pictures = screen(frames=12, text="ROE MARY")
    options = "--geometry", describe(FAN), "--depth", 66, "--noise", 0.01
    text, layout, streams = scan(tmp_path, pictures, *options)
    panels, run = panels_of(layout), load_run(tmp_path / "out" / "run.h5")
    assert {"Live (inferred)", "Reviewed (inferred)", "Original (recorded)"} < set(panels)
    live, original = panels["Live (inferred)"], panels["Original (recorded)"]
    assert live["millimetres"] == original["millimetres"] == pytest.approx(66 / 132)
    assert abs(streams[live["picture"]["frames"]] - 255 * run.mean).mean() < 2
    fired = next(o for o in live["overlays"] if o["label"] == "Measured pixels")["layer"]["frames"]
    assert [np.flatnonzero(mask).tolist() for mask in streams[fired]] == run.actions.tolist()
    box = original["picture"]["geometry"]
    echoes = pictures * inside(FAN, pictures.shape[1:])
    crop = echoes[:, box["top"] : box["bottom"] + 1, box["left"] : box["right"] + 1]
    assert abs(np.array(streams[original["picture"]["frames"]], int) - crop).mean() < 2
    assert streams[panels["The whole picture"]["picture"]["frames"]][0][:14, :60].max() < 8

    error = next(p for s in layout["sections"] for p in s["plots"] if "PSNR" in p["y_label"])
    assert layout["timeline"]["jumps"]["Worst frame"] == np.argmin(error["series"][0]["y"])
    for words in ("hold with sweep (baseline)", "higher is better", "golden ratio", "Peak signal"):
        assert words in text
    for option in ("geometry", "depth", "noise", "model"):
        assert f">{option}</td>" in text


def test_a_still_has_no_plots(tmp_path):
    _, layout, _ = scan(tmp_path, screen(frames=1), "--geometry", describe(FAN))
    assert layout["timeline"]["length"] == 1
    assert not any(section["plots"] for section in layout["sections"])


def test_echo_that_a_geometry_drops_is_shown_without_text(tmp_path):
    narrow = describe(FAN).replace("right=38", "right=-13")
    text, layout, streams = scan(tmp_path, screen(text="ROE MARY"), "--geometry", narrow)
    share = int(text.partition("% of the echo lies outside")[0].rpartition(" ")[2])
    assert 55 < share < 75
    overlay = panels_of(layout)["The whole picture"]["overlays"][0]
    tint = streams[overlay["layer"]["frames"]][0]
    assert tint[100, 130] and not tint[:14, :60].any()


def test_a_run_for_a_task_says_so(tmp_path):
    text, _, _ = scan(
        tmp_path, screen(frames=3), "--task", "ventricle", "--geometry", describe(FAN)
    )
    assert "and not for the picture" in text


def test_the_start_does_not_hide_a_later_worst_frame():
    badness = np.r_[9, np.zeros(20), 5, 0]
    assert list(worst_frames(badness, "Worst").values()) == [0, 21]


def test_the_video_hatches_what_was_blanked():
    valid, grey = np.ones((40, 40), bool), np.full((40, 40), 0.8, np.float32)
    valid[15:25, 10:30] = False
    frame = LinePanels(FAN, valid).draw(grey * valid, 0 * grey, np.array([3]), grey * valid)
    rows, columns = frame.shape[0] - HEADER, frame.shape[1] // 4
    for panel in (1, 3):
        middle = frame[HEADER + rows // 2, int((panel + 0.5) * columns) - 10 :][:20]
        assert len(np.unique(middle)) == 2 and middle.min() > 0
