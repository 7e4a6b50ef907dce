import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import cli

from sonoloop import InputError, heart_rate
from sonoloop.doppler.rate import parts
from sonoloop.doppler.scanners import NarrowBand
from sonoloop.doppler.scenario import Heart, Scenario
from sonoloop.doppler.sequence import Sequence


def simulated(bpm, snr, rng):
    heart = Heart(Scenario(snr, 1), Sequence(angles=(0,), pulses=6000), np.full(40, bpm), rng)
    heart.angles[:] = 0
    return NarrowBand(heart, rng).acquire(0).iq[0, 0]


def thumps(bpm, rate, seconds=4, second=0.6, seed=0):
    """Two bursts of noise a beat, as a hand-held Doppler sounds."""
    rng = np.random.default_rng(seed)
    phase = np.arange(int(seconds * rate)) / rate * bpm / 60 % 1
    first, then = (np.exp(-0.5 * ((phase - at) / 0.04) ** 2) for at in (0.2, 0.58))
    return 0.2 * (first + second * then + 0.1) * rng.normal(size=len(phase))


@given(st.floats(60, 240), st.sampled_from([-3, 10, 40]))
def test_no_rate_is_halved_or_doubled(bpm, snr):
    iq = simulated(bpm, snr, np.random.default_rng(int(bpm)))
    assert heart_rate(iq, 1500).bpm == pytest.approx(bpm, abs=2)
    assert heart_rate(thumps(bpm, 4000), 4000).bpm == pytest.approx(bpm, abs=2)


@pytest.mark.parametrize("bpm", [45, 52, 58, 245, 270, 300])
def test_a_rate_beyond_the_range_is_not_folded_into_it(bpm):
    reading = heart_rate(thumps(bpm, 4000, 6), 4000)
    assert (reading.bpm, reading.reason) == (None, "out of range")


@given(st.floats(56, 62))
def test_no_reading_is_below_the_range(bpm):
    assert (heart_rate(thumps(bpm, 4000, 6), 4000).bpm or 60) >= 60


def test_it_says_why_it_withholds(rng):
    assert heart_rate(thumps(150, 4000, 1), 4000).reason == "too short"
    assert heart_rate(rng.normal(size=16_000), 4000).reason == "no rhythm"
    assert heart_rate(thumps(150, 4000), 4000).reason is None


@pytest.mark.parametrize("rates", [(80, 140), (93, 140), (55, 152), (128, 150)])
@pytest.mark.parametrize(("seconds", "gain"), [(4, 0.5), (4, 2), (20, 1)])
def test_two_rhythms_are_both_given(rates, seconds, gain):
    sound = gain * thumps(rates[0], 4000, seconds, 0.3, 1) + thumps(rates[1], 4000, seconds)
    reading = heart_rate(sound, 4000)
    assert (reading.bpm, reading.reason) == (None, "two rhythms")
    assert reading.rhythms == pytest.approx(rates, abs=2)


def test_one_heart_that_speeds_up_is_one_rhythm():
    sound = np.r_[thumps(140, 4000, 3), thumps(160, 4000, 3)]
    assert heart_rate(sound, 4000).reason != "two rhythms"


def test_the_beats_are_marked_where_they_are():
    (part,) = parts(thumps(131, 4000), 4000)
    assert part.beats(part.reading.bpm) == pytest.approx((np.arange(9) + 0.2) * 60 / 131, abs=0.025)


def test_a_clip_says_how_much_was_read_and_its_report_shows_why(tmp_path, rng):
    def read(name, sound):
        soundfile.write(path := tmp_path / f"{name}.wav", sound, 4000, "FLOAT")
        summary = cli("doppler", path, "--out", tmp_path / name).out
        return summary, (tmp_path / name / "report.html").read_text()

    summary, page = read("half", np.r_[0.05 * rng.normal(size=48_000), thumps(141, 4000, 12)])
    assert "141.0 bpm, read on 50% of the clip" in summary and "beats at 141 bpm" in page
    summary, page = read("two", thumps(80, 4000, seed=1) + thumps(141, 4000))
    assert "two rhythms, at 80 and 141 bpm" in summary and "beats at 80 bpm" in page
    summary, page = read("none", np.zeros(16_000))
    assert "no rhythm" in summary and "No beat is marked" in page
    summary, page = read("brief", thumps(141, 4000, 1))
    assert "too short" in summary and "1.5 seconds" in page


def test_what_has_no_beat_gives_no_number(rng):
    time = np.arange(16_000) / 4000
    hum = np.sin(2 * np.pi * 50 * time) + 0.4 * np.sin(2 * np.pi * 150 * time)
    for signal in (
        0 * time,
        0 * time + 1,
        hum,
        np.sin(2 * np.pi * 440 * time),
        thumps(150, 4000, 1),
        [],
    ):
        assert heart_rate(signal, 4000).bpm is None
    noises = [rng.normal(size=6000) + 1j * rng.normal(size=6000) for _ in range(50)]
    knocks = [
        rng.normal(size=6000) * (1 + 30 * np.repeat(rng.random(150) < 0.06, 40)) for _ in range(50)
    ]
    assert not any(heart_rate(signal, 1500).bpm for signal in noises)
    assert sum(heart_rate(signal, 1500).bpm is not None for signal in knocks) <= 2


@pytest.mark.parametrize(
    ("signal", "rate", "cause"),
    [([np.nan] * 9, 1500, "NaN"), (np.ones((9, 9)), 1500, "time"), (np.ones(9), 0, "rate")],
)
def test_bad_signals_are_errors(signal, rate, cause):
    with pytest.raises(InputError, match=cause):
        heart_rate(signal, rate)


@pytest.mark.parametrize(
    ("rate", "subtype", "channels"),
    [(8000, "PCM_U8", [1]), (44100, "PCM_24", [0, 1]), (48000, "FLOAT", [1, -1])],
)
def test_sound_files_read_alike(tmp_path, rate, subtype, channels):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.outer(thumps(141, rate, 13), channels).clip(-1, 1), rate, subtype)
    assert cli("doppler", path, "--out", tmp_path, "--json").json["bpm"] == pytest.approx(
        141, abs=1
    )
    path.write_bytes(path.read_bytes()[:9000])
    assert cli("doppler", path, "--out", tmp_path / "cut").refused("truncated")


@pytest.mark.parametrize(
    ("name", "bpm"),
    [
        ("doppler-1", 152),
        ("doppler-2", 156),
        ("quality-good", 148),
        ("quality-silent", None),
        ("quality-interference", None),
    ],
)
def test_real_clips(data, name, bpm):
    found = heart_rate(*soundfile.read(data / f"fetal/{name}.wav")).bpm
    assert found == (bpm and pytest.approx(bpm, abs=3))
