import numpy as np
import pytest

from sonoloop import InputError
from sonoloop.files.formats.traces import read_trace
from sonoloop.workflows.doppler import stretches


@pytest.mark.parametrize(("suffix", "others"), [(".fhr", [900]), (".FHRM", [320, 900])])
def test_both_fetal_channels_are_read_and_the_mothers_is_not(tmp_path, suffix, others):
    records = [
        [first, second, *others] for first, second in ((480, 0), (0, 0), (0, 560), (600, 300))
    ]
    np.array([7, 7, *np.ravel(records)], "<u2").tofile(path := tmp_path / f"a{suffix}")
    assert read_trace(path).tolist() == [120, 130, 140, 150]


def test_a_long_gap_is_not_data(tmp_path):
    values = [0] * 2 + [120] * 30 + [0] * 20 + [130] * 30 + [0] * 21 + [140] * 100
    np.savetxt(path := tmp_path / "a.txt", values)
    assert np.flatnonzero(np.isnan(read_trace(path))).tolist() == [0, 1, *range(82, 103)]
    assert [part.tolist() for part in stretches(path, 22, 1.0)] == [[140] * 90]
    with pytest.raises(InputError, match="no long gap, not 100"):
        stretches(path, 30, 1.0)


@pytest.mark.parametrize(
    "text",
    [
        "120\n\n121\n121.5\n122\n",
        "time,bpm\n10,120\n10.5,121\n11,122\n",
        "0 120\n1 122\n",
        "A trace\n\nFHR (bpm);Time (s)\n120,0;0,0\n121;0,5\n122,0;1,0\n",
        "time_ms\tTOCO\tMHR\tFHR1\tFHR2\n0\t40\t150\t120\t0\n500\t41\t150\tNaN\t\n1000\t9\t150\t0\t122\n",
        '"Time","Heart rate",\n"23:59:59.5","120",\n\n"00:00:00.5","122",\n',
        "timestamp,fhr\n2024-05-01 10:00:00,120\n2024-05-01 10:00:01,122\n",
        ",bpm\n0,120\n1,120.5\n2,121\n3,121.5\n4,122\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    assert read_trace(path) == pytest.approx([120, 120.5, 121, 121.5, 122])


def test_a_gap_in_the_times_is_a_gap(tmp_path):
    (path := tmp_path / "a.csv").write_text("t,bpm\n0,120\n1,120\n2,120\n60,90\n61,90\n")
    assert np.flatnonzero(np.isnan(read_trace(path))).tolist() == list(range(9, 240))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bpm\n142,5\n", "line 2"),
        ("142,50\n141,75\n", "decimal comma"),
        ("0,120\n250,121\n500,122\n", r"time \(ms\)"),
        ("0,120,40\n1,121,41\n", "headed FHR"),
        ("time,MHR\n0,80\n1,81\n", "headed FHR"),
        ("120\n12o\n", "line 2"),
        ("0.42\n0.43\n", "not heart rates"),
        ("bpm\n", "no numbers"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, text, cause):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_trace(path)


def test_a_real_trace_in_the_second_channel(data):
    trace = read_trace(data / "awkward/other/second-channel.fhr")
    assert np.isnan(trace).mean() < 0.02 and 110 < np.nanmedian(trace) < 170
