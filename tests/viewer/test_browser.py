"""Reports in a browser. Each picture's grey level tells its frame, so the pixels can be checked."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from viewer.reading import colour_at, drag, expect_frame, pixels, point_in, until

from sonoloop.acoustics.conversion import to_picture
from sonoloop.acoustics.geometry import Sector
from sonoloop.report.frames import Frames
from sonoloop.report.page import Section, write_page
from sonoloop.report.player import Layer, Marks, Overlay, Panel, Player, Timeline
from sonoloop.report.plots import Heatmap, Plot, Series

LENGTH = 70  # three chunks
MARKUP = '</script><img src="x" onerror="throw 1"><!--'
PHONE = {"viewport": {"width": 390, "height": 800}}


def grey(frame):
    return [40 + 3 * frame] * 3


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    flat = Frames.of(np.full((100, 100), grey(n)[0], np.uint8) for n in range(LENGTH))
    ramp = Frames.of([np.tile(np.linspace(0, 1, 100), (100, 1))] * LENGTH, exact=True)
    rows = np.indices((100, 100))[0]
    overlays = [
        Overlay(
            "Doubt", Layer(Frames.of([rows * 0 + 0.3], 0, 0.3), scale="heat"), "scale", shown=False
        ),
        Overlay("Blanked", Layer(Frames.of([rows > 90])), "hatch", "grey"),
        Marks(MARKUP, [[[10, 80]]], "dots", "red"),
    ]
    panels = [
        Panel("Flat", Layer(flat), overlays, millimetres=0.5),
        Panel("Ramp", Layer(ramp), millimetres=0.5),
    ]
    seconds = np.arange(LENGTH) / 10
    heat = Heatmap(Frames.of([rows / 99]), (0, seconds[-1]), (0, 1), unit="dB")
    plots = [
        Plot("Square", [Series("square", np.arange(LENGTH) ** 2), Series("gap", [np.nan, 1])]),
        Plot("Timed", [], "time (s)", seconds, events={MARKUP: [1, 2]}, heatmap=heat),
        Plot("Bars", [Series(MARKUP, [1, 2], style="bars")], x_names=["a", "b"], tied=False),
    ]
    table = [["beat", *["a long heading of a column"] * 5], *[[n, *[MARKUP] * 5] for n in "AB"]]
    sections = [
        Section("Pictures", MARKUP, player=Player(panels)),
        Section("Curves", plots=plots, table=table, row_frames=[(5, 20), (33, 50)]),
    ]
    timeline = Timeline(LENGTH, seconds=seconds, jumps={"Worst frame": 66})
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_page(path, MARKUP, {"figure": MARKUP}, sections, timeline)
    return path.as_uri()


def test_the_cine_control_plots_and_table_move_together(visit, report):
    page = visit(report)
    flat, plot = page.get_by_role("img", name="Flat"), page.get_by_role("img", name="Square")
    row = page.locator("tbody tr").nth(1)
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.get_by_role("button", name="Worst frame").click()
    expect_frame(page, 66)
    assert colour_at(flat) == grey(66)
    page.get_by_role("button", name="Previous frame").click()
    expect(page.locator(".legend output").first).to_have_text(f": {65**2}")
    expect(page.locator("#timeline")).to_contain_text("6.50 s")
    row.click()
    expect_frame(page, 33)
    expect(row).to_have_attribute("aria-current", "true")
    assert colour_at(flat) == grey(33)
    for picture, label, frame in (
        (plot, "20", 20),
        (page.get_by_role("img", name="Timed"), "6", 60),
    ):
        x, _ = point_in(picture.get_by_text(label, exact=True), 0.5, 0.5)
        page.mouse.click(x, point_in(picture, 0.4, 0)[1])
        expect_frame(page, frame)
        assert point_in(picture.locator(".marker"), 0, 0.5)[0] == pytest.approx(x, abs=2)
    expect(row).to_have_attribute("aria-current", "false")
    page.get_by_label("Speed").select_option("4")
    page.get_by_role("button", name="Play").click()
    expect(page.get_by_label("Frame number")).not_to_have_value("60")
    page.get_by_role("button", name="Pause").click()
    expect_frame(page, page.get_by_label("Frame number").input_value())


def test_everything_works_by_keyboard(visit, report):
    page = visit(report)
    expect_frame(page, 0)
    for key, frame in (("End", 69), ("ArrowLeft", 68), ("[", 58), ("Home", 0), ("ArrowRight", 1)):
        page.keyboard.press(key)
        expect_frame(page, frame)
    for word in ("Pause", "Play"):
        page.keyboard.press("Space")
        expect(page.locator(".toggle")).to_have_text(word)
    page.get_by_label("Frame number").press("Control+a")
    page.keyboard.type("41")
    page.keyboard.press("Enter")
    expect_frame(page, 41)
    page.locator("tbody tr").first.press("Enter")
    expect_frame(page, 5)
    ramp = page.get_by_role("img", name="Ramp")
    for key in ("+", "+", "Shift+ArrowRight"):
        ramp.press(key)
    until(page, lambda: colour_at(ramp)[0] > 131 and colour_at(ramp, 0.5, 0.99)[0] < 200)
    ramp.press("0")
    until(page, lambda: colour_at(ramp, 0.5, 0.99)[0] > 250)
    page.get_by_role("checkbox", name="M-mode").press("Space")
    expect(page.locator(".m-mode p").first).to_contain_text("42.0 mm")
    page.get_by_role("button", name="End of the M-mode line").first.press("ArrowUp")
    expect(page.locator(".m-mode p").first).to_contain_text("41.2 mm")
    expect_frame(page, 5)


def test_overlays_the_wipe_and_the_m_mode(visit, report):
    page = visit(report)
    expect_frame(page, 0)
    flat = page.get_by_role("img", name="Flat", exact=True)
    assert colour_at(flat, 0.105, 0.805) == [255, 99, 99]
    assert np.ptp(pixels(flat)[-8, 100:130, 0]) > 50  # stripes, where the picture is flat
    page.get_by_label("Doubt").check()
    expect(page.locator(".player .colour-bar")).to_contain_text("0.3")
    until(page, lambda: colour_at(flat)[0] > 150)
    page.get_by_label("Doubt").uncheck()

    page.get_by_role("checkbox", name="M-mode").check()
    drag(page, point_in(flat, 0.3, 0.2), point_in(flat, 0.3, 0.8))
    expect(page.locator(".m-mode p").first).to_contain_text(re.compile(r"(29\.9|30\.[01]) mm"))
    in_time, along = (page.get_by_role("img", name=f"M-mode: {n}") for n in ("Flat", "Ramp"))
    until(page, lambda: abs(pixels(along)[:, -1, 0] - np.linspace(50, 205, 256)).max() < 3)
    assert pixels(in_time)[100].tolist() == [grey(n) for n in range(LENGTH)]
    page.mouse.click(*point_in(in_time, 0.5, 30.5 / LENGTH))
    expect_frame(page, 30)
    page.get_by_role("checkbox", name="M-mode").uncheck()

    page.get_by_label("Show").select_option("wipe")
    both = page.get_by_role("img", name="Flat | Ramp")
    until(
        page, lambda: colour_at(both, 0.5, 0.3) == grey(30) and colour_at(both, 0.5, 0.7)[0] > 170
    )
    drag(page, point_in(both, 0.5, 0.5), point_in(both, 0.5, 0.8))
    until(page, lambda: colour_at(both, 0.5, 0.7) == grey(30))


def test_scan_conversion_and_slices_agree_with_numpy(visit, tmp_path, rng):
    fan = Sector(x=90, y=-5, near=20, far=200, left=-30, right=45, aspect=1.3)
    lines, volume = rng.random((12, 9)), rng.integers(0, 256, (6, 7, 8), np.uint8)
    stack = Frames.of([volume], exact=True)
    slices = [Panel(f"Cut {axis}", Layer(stack, cut=axis, smooth=False)) for axis in range(3)]
    panel = Panel("Fan", Layer(Frames.of([lines], exact=True), fan), aspect=fan.aspect)
    players = Player([panel]), Player(slices, linked=False)
    write_page(tmp_path / "a.html", "", {}, [Section("", player=player) for player in players])
    page = visit((tmp_path / "a.html").as_uri())
    expect_frame(page, 0)
    expect(page.locator("#timeline")).to_be_hidden()
    shown = pixels(page.get_by_role("img", name="Fan"))[..., 0]
    edge = np.reshape(fan.to_picture(np.array([[0], [1]]), np.linspace(0, 1, 999)), (2, -1))
    pitch = max(np.ptp(edge, axis=1) * (1, fan.aspect) / shown.shape) / np.array([1, fan.aspect])
    rows, columns = (
        (side.min() + side.max()) / 2 + (np.arange(count) - (count - 1) / 2) * step
        for side, count, step in zip(edge, shown.shape, pitch, strict=True)
    )
    assert abs(shown - 255 * to_picture(fan, lines.shape, rows, columns)(lines)).mean() < 1

    for axis, name in enumerate(["Depth", "Azimuth", "Elevation"]):
        page.get_by_role("slider", name=f"{name} slice").fill("1")
        plane, canvas = volume.take(1, axis), page.get_by_role("img", name=f"Cut {axis}")
        picture = pixels(canvas)[..., 0]
        centres = (
            ((np.arange(n) + 0.25) / n * size).astype(int)
            for n, size in zip(plane.shape, picture.shape, strict=True)
        )
        assert np.array_equal(picture[np.ix_(*centres)], plane)


def test_each_group_of_panels_has_its_own_wipe(visit, tmp_path):
    panels = [
        Panel(name, Layer(Frames.of([np.full((9, 9), level, np.uint8)])), group=group)
        for group, levels in (("Upper", (10, 20)), ("Lower", (30, 40)))
        for name, level in zip("AB", levels, strict=True)
    ]
    write_page(tmp_path / "a.html", "", {}, [Section("", player=Player(panels))])
    page = visit((tmp_path / "a.html").as_uri())
    first, second = (page.get_by_role("img", name=f"{group}: A") for group in ("Upper", "Lower"))
    assert first.bounding_box()["x"] == second.bounding_box()["x"]
    page.get_by_label("Show").select_option("wipe")
    until(page, lambda: [colour_at(second, 0.5, across)[0] for across in (0.3, 0.7)] == [30, 40])


def test_a_phone_sized_window_and_both_themes(visit, report):
    page = visit(report, **PHONE)
    expect_frame(page, 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator(".plot text").first.bounding_box()["height"] >= 12
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.get_by_role("button", name="Dark theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")


def test_touch(chromium_only, visit, report):
    page = visit(report, **PHONE, has_touch=True)
    session = page.context.new_cdp_session(page)

    def swipe(*fingers):
        """Each finger is a start and an end."""
        for share in np.linspace(0, 1, 6):
            places = [np.add(a, share * np.subtract(b, a)) for a, b in fingers]
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(places)]
            kind = "touchMove" if share else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    page.get_by_role("button", name="Next frame").tap()
    expect_frame(page, 1)
    plot, ramp = page.get_by_role("img", name="Square"), page.get_by_role("img", name="Ramp")
    swipe((point_in(plot, 0.4, 0.3), point_in(plot, 0.4, 0.99)))
    expect_frame(page, LENGTH - 1)
    swipe(*((point_in(ramp, 0.5, a), point_in(ramp, 0.5, b)) for a, b in ((0.4, 0.2), (0.6, 0.8))))
    until(page, lambda: colour_at(ramp, 0.5, 0.99)[0] < 190)
    before = colour_at(ramp)[0]
    swipe((point_in(ramp, 0.5, 0.8), point_in(ramp, 0.5, 0.2)))
    until(page, lambda: colour_at(ramp)[0] > before + 30)


def test_print_keeps_the_pictures_and_names_their_frame(chromium_only, visit, report):
    page = visit(report, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
    page.get_by_role("button", name="Worst frame").click()
    expect_frame(page, 66)
    assert len(re.findall(rb"/Subtype /Image\s+/Width [1-9]\d\d", page.pdf())) >= 2
    page.emulate_media(media="print")
    expect(page.get_by_text("The pictures show frame 66.")).to_be_visible()
    expect(page.locator("button:visible, select:visible, input:visible")).to_have_count(0)
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert colour_at(page.get_by_role("img", name="Flat")) == grey(66)
