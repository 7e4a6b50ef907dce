import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from support import FAN, screen

from sonoloop.acoustics.conversion import to_lines, to_picture
from sonoloop.acoustics.geometry import Linear, Sector, describe, inside, parse
from sonoloop.acoustics.region import find_overlays, find_region

SIZE = (160, 200)
REGIONS = {
    "sector": FAN,
    "curved, apex outside": Sector(100, -70, 90, 220, -24, 24),
    "cropped": Sector(100, -60, 65, 260, -35, 35),
    "wide pixels": Sector(100, 10, 8, 140, -42, 42, aspect=1.4),
    "tall pixels": Sector(100, 10, 8, 140, -28, 28, aspect=0.75),
    "tilted": Sector(80, 10, 8, 140, -20, 45),
    "apex down": Sector(100, 150, 8, 140, 142, 218),
    "linear": Linear(60, 170, 20, 140),
    "whole": Linear(0, 199, 0, 159),
}


@pytest.mark.parametrize("name", REGIONS)
@pytest.mark.parametrize("frames", [1, 8])
def test_the_region_is_found(name, frames):
    truth = REGIONS[name]
    text = None if name in ("whole", "cropped") else "DOE^JANE"
    found = find_region(screen(truth, frames=frames, text=text))
    ours, theirs = inside(found, SIZE), inside(truth, SIZE)
    assert type(found) is type(truth)
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.93
    assert getattr(found, "aspect", 1) == pytest.approx(getattr(truth, "aspect", 1), rel=0.08)


@pytest.mark.parametrize(("frames", "at"), [(8, (75, 110)), (1, (75, 129))])
def test_text_over_the_image_is_covered_and_clean_echoes_are_not(frames, at):
    marked, clean = screen(frames=frames, text="DOE^JANE", at=at), screen(frames=frames)
    region = inside(FAN, SIZE)
    assert not find_overlays(clean, region).any()
    assert np.array_equal(*(x * ~find_overlays(marked, region) for x in (marked, clean)))


@pytest.mark.parametrize("name", ["sector", "wide pixels", "apex down", "linear"])
def test_scan_conversion_round_trips(name, rng):
    geometry = REGIONS[name]
    lines = gaussian_filter(rng.random((64, 48)), 4).astype(np.float32)
    picture = to_picture(geometry, lines.shape, np.arange(160), np.arange(200))(lines)
    assert not picture[~inside(geometry, SIZE)].any()
    back = to_lines(geometry, lines.shape, inside(geometry, SIZE))(picture)
    assert abs(back - lines)[4:-1, 1:-1].mean() < 0.03 * lines.std()


@given(st.sampled_from(list(REGIONS.values())), st.floats(0, 1), st.floats(0, 1))
def test_positions_and_text_round_trip(geometry, depth, line):
    there = geometry.to_picture(np.array(depth), np.array(line))
    assert geometry.to_lines(*there) == pytest.approx((depth, line), abs=1e-9)
    assert parse(describe(geometry), SIZE) == geometry
