import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import cli

from sonoloop import InputError, heart_rate
from sonoloop.doppler.scanners import NarrowBand
from sonoloop.doppler.scenario import Heart, Scenario
from sonoloop.doppler.sequence import Sequence


def simulated(bpm, snr, rng):
    heart = Heart(Scenario(snr, 1), Sequence(angles=(0,), pulses=6000), np.full(40, bpm), rng)
    heart.angles[:] = 0
    return NarrowBand(heart, rng).acquire(0).iq[0, 0]


def thumps(bpm, rate, seconds=4, second=0.6):
    """Two bursts of noise a beat, as a hand-held Doppler sounds."""
    rng = np.random.default_rng(0)
    phase = np.arange(int(seconds * rate)) / rate * bpm / 60 % 1
    first, then = (np.exp(-0.5 * ((phase - at) / 0.04) ** 2) for at in (0.2, 0.58))
    return 0.2 * (first + second * then + 0.1) * rng.normal(size=len(phase))


@given(st.floats(60, 240), st.sampled_from([-3, 10, 40]))
def test_no_rate_is_halved_or_doubled(bpm, snr):
    iq = simulated(bpm, snr, np.random.default_rng(int(bpm)))
    assert heart_rate(iq, 1500).bpm == pytest.approx(bpm, abs=2)
    assert heart_rate(thumps(bpm, 4000), 4000).bpm == pytest.approx(bpm, abs=2)


@pytest.mark.parametrize("bpm", [45, 52, 270, 300])
def test_a_rate_beyond_the_range_is_not_folded_into_it(bpm):
    assert heart_rate(thumps(bpm, 4000, 6), 4000).bpm is None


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
