"""Hindsight: what later lines may and may not change."""

from itertools import count, islice

import numpy as np
import pytest
from support import beating

from sonoloop import InputError, LineAgent
from sonoloop.lines.measurement import Measurement
from sonoloop.lines.review import BLOCK, LOOK_AHEAD, review, review_stream

SHAPE = (40, 64)
FRAMES = beating(24, SHAPE)


def scanned(frames=FRAMES, model="neural", noise=0.0):
    """What was measured, and the live means."""
    agent, rng = LineAgent(SHAPE, 4, model=model, noise=noise), np.random.default_rng(0)
    seen = (frames + noise * rng.standard_normal(frames.shape)).clip(0, 1)
    beliefs = [agent.perceive(frame[:, agent.act()]) for frame in seen]
    return [b.measurement[:2] for b in beliefs], np.array([b.mean for b in beliefs])


@pytest.mark.parametrize("model", ["neural", "kalman", "hold"])
def test_hindsight_beats_the_live_picture_and_keeps_what_was_measured(model):
    measured, live = scanned(model=model)
    past = review(measured, SHAPE, model=model)
    assert past.mean.shape == past.std.shape == FRAMES.shape
    assert np.square(past.mean - FRAMES).mean() < 0.8 * np.square(live - FRAMES).mean()
    np.testing.assert_allclose(past.mean[-1], live[-1], atol=1e-6)
    for mean, std, (lines, columns) in zip(*past, measured, strict=True):
        assert np.array_equal(mean[:, lines], columns)
        assert np.array_equal(np.flatnonzero((std == 0).any(0)), lines)


@pytest.mark.parametrize("model", ["neural", "kalman"])
@pytest.mark.parametrize("lag", [0, 2])
def test_a_frame_depends_on_exactly_its_lag_of_later_ones(model, lag):
    measured = scanned(FRAMES[:9])[0]
    altered = [*measured[:6], *((lines, 1 - columns) for lines, columns in measured[6:])]
    one, other = (review(x, SHAPE, model=model, lag=lag).mean for x in (measured, altered))
    assert (one != other).any((1, 2)).tolist() == [time >= 6 - lag for time in range(9)]


def test_noise_is_averaged_and_leaves_doubt_on_measured_pixels():
    measured, live = scanned(noise=0.08)
    past = review(measured, SHAPE, noise=0.08)
    assert (past.std > 0).all()
    assert np.square(past.mean - FRAMES).mean() < 0.9 * np.square(live - FRAMES).mean()
    own = review([(*frame, 0.08) for frame in measured], SHAPE)
    assert np.array_equal(own.mean, past.mean)


@pytest.mark.parametrize(("lag", "ahead"), [(3, 4), (None, (BLOCK + 1) * LOOK_AHEAD)])
def test_an_endless_stream_is_read_only_a_little_ahead(lag, ahead):
    read = count()
    endless = (Measurement(np.array([t % 8]), np.zeros((4, 1), np.float32)) for t in read)
    assert len(list(islice(review_stream(endless, (4, 8), "hold", lag), 1))) == 1
    assert next(read) == ahead


def test_no_frames_give_an_empty_loop():
    assert review([], SHAPE).mean.shape == (0, *SHAPE)


@pytest.mark.parametrize(
    ("measured", "options", "cause"),
    [
        ([([1], np.zeros((39, 1)))], {}, "shape"),
        ([np.zeros(SHAPE)], {}, "each frame"),
        ([], {"lag": -1}, "lag"),
        ([], {"noise": -1}, "noise"),
    ],
)
def test_bad_input_names_its_cause(measured, options, cause):
    with pytest.raises(InputError, match=cause):
        review(measured, SHAPE, **options)
