from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from support import FAN, screen

from sonoloop.acoustics.conversion import to_lines, to_picture
from sonoloop.acoustics.geometry import Linear, Sector, describe, inside, parse, scaled
from sonoloop.regions.aspect import speckle_aspect
from sonoloop.regions.finder import find_regions
from sonoloop.regions.fitting import Evidence, fit_region

SIZE = (160, 200)
REGIONS = {
    "sector": FAN,
    "curved, apex outside": Sector(100, -70, 90, 220, -24, 24),
    "cropped": Sector(100, -60, 65, 260, -35, 35),
    "wide pixels": Sector(100, 10, 8, 140, -42, 42, aspect=1.4),
    "tall pixels": Sector(100, 10, 8, 140, -28, 28, aspect=0.75),
    "wide": Sector(100, 10, 5, 98, -80, 80),
    "tilted": Sector(80, 10, 8, 140, -20, 45),
    "apex down": Sector(100, 150, 8, 140, 142, 218),
    "linear": Linear(60, 170, 20, 140),
    "whole": Linear(0, 199, 0, 159),
}


def overlap(first, second, size=SIZE):
    ours, theirs = inside(first, size), inside(second, size)
    return (ours & theirs).sum() / (ours | theirs).sum()


@pytest.mark.parametrize("name", REGIONS)
def test_exact_evidence_gives_back_its_geometry(name):
    truth = REGIONS[name]
    corner = scaled(truth, 1, 1, 0.5, 0.5)  # the fit measures from the picture's corner
    cells = inside(truth, SIZE).reshape(40, 4, 50, 4).mean((1, 3))
    rows, columns = 4 * np.indices(cells.shape) + 2
    fan = isinstance(truth, Sector)
    direction = np.arctan2(columns - corner.x, rows - corner.y) if fan else 0 * cells
    stretch = np.full(cells.shape, np.log(getattr(truth, "aspect", 1)))
    fit = fit_region(Evidence(cells, direction, 0 * cells + 0.02, stretch))
    assert overlap(scaled(fit.geometry, 1, 1, -0.5, -0.5), truth) > 0.98
    assert fit.agreement > 0.95
    if fan:
        assert (fit.geometry.x, fit.geometry.y) == pytest.approx((corner.x, corner.y), abs=1)


@pytest.mark.parametrize("name", REGIONS)
@pytest.mark.parametrize("frames", [1, 8])
def test_the_region_is_found(name, frames):
    truth = REGIONS[name]
    text = None if name in ("whole", "cropped") else "DOE^JANE"
    (found,) = find_regions(screen(truth, frames=frames, text=text))
    assert type(found.geometry) is type(truth)
    assert overlap(found.geometry, truth) > 0.93
    aspects = (getattr(region, "aspect", 1) for region in (found.geometry, truth))
    assert next(aspects) == pytest.approx(next(aspects), rel=0.08)


@pytest.mark.parametrize("aspect", [0.7, 1.0, 1.4])
def test_speckle_shows_the_pixels_shape_where_the_far_arc_is_dark(aspect):
    fan, size = Sector(180, 10, 8, 290, -24 * aspect, 24 * aspect, aspect), (260, 360)
    rng, fading = np.random.default_rng(0), np.linspace(3, -1, 300).clip(0, 1)[:, None]
    speckle = gaussian_filter(rng.rayleigh(size=(4, 300, 50)), (0, 1, 0.6)) * fading
    convert = to_picture(fan, (300, 50), *map(np.arange, size))
    frames = [(90 * convert(frame)).clip(0, 255).astype(np.uint8) for frame in speckle]
    assert speckle_aspect(frames, replace(fan, aspect=1)) == pytest.approx(aspect, rel=0.1)
    assert find_regions(frames)[0].geometry.aspect == pytest.approx(aspect, rel=0.1)


def test_a_small_fan_on_a_large_screen_is_placed_to_a_few_pixels():
    frames = np.zeros((4, 540, 960), np.uint8)
    frames[:, 200:360, 500:700] = screen(frames=4)
    (found,) = find_regions(frames)
    assert overlap(found.geometry, scaled(FAN, 1, 1, 200, 500), (540, 960)) > 0.95


@given(st.sampled_from(list(REGIONS.values())), st.floats(0.5, 2), st.floats(0.5, 2))
def test_scaling_moves_every_point_alike(geometry, down, across):
    place = np.array([0.1, 0.9]), np.array([0.8, 0.3])
    rows, columns = geometry.to_picture(*place)
    moved = scaled(geometry, down, across, 3, -7).to_picture(*place)
    assert np.allclose(moved, (3 + down * rows, -7 + across * columns))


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
