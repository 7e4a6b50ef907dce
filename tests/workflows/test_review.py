import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from pydicom import dcmread
from support import FAN, cli, screen

import sonoloop
from sonoloop.acoustics.geometry import describe

FORMAT_1 = Path(__file__).parents[1] / "files/format-1.h5"


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scanned")
    np.save(folder / "loop.npy", screen(frames=6))
    options = {"shape": (48, 48), "geometry": describe(FAN), "depth": 132, "noise": 0.02}
    sonoloop.scan(folder / "loop.npy", folder, export=["dicom"], **options)
    return folder


def test_a_stored_run_gives_the_export_that_its_scan_gave_at_the_same_scale(scanned, tmp_path):
    figures = cli(
        "review", scanned / "run.h5", "--export", "dicom", "--out", tmp_path, "--json"
    ).json
    assert (figures["frames"], figures["lines_per_frame"]) == (6, 7)

    def echo_times_area(folder):
        dicom = dcmread(folder / "reconstruction.dcm")
        region = dicom.SequenceOfUltrasoundRegions[0]
        return dicom.pixel_array.sum((1, 2)) * region.PhysicalDeltaX * region.PhysicalDeltaY

    np.testing.assert_allclose(echo_times_area(tmp_path), echo_times_area(scanned), rtol=0.01)


@pytest.mark.parametrize("command", ["review", "scan"])
def test_a_run_of_format_1_is_reviewed(command, tmp_path):
    figures = cli(command, FORMAT_1, "--export", "zea", "--out", tmp_path, "--json").json
    assert figures["frames"] == len(sonoloop.load_run(FORMAT_1).mean)
    assert "Reviewed" in (tmp_path / "report.html").read_text()


def test_a_review_does_not_replace_the_run_that_it_reads(scanned):
    assert cli("review", scanned / "run.h5", "--out", scanned, "--overwrite").refused("own input")


def test_a_run_file_cannot_name_code(scanned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("planted.py").write_text("open('ran', 'w')")
    with h5py.File(shutil.copy(scanned / "run.h5", tmp_path), "r+") as file:
        parts = dict.fromkeys(["model", "policy", "task"], "planted:part")
        file.attrs["settings"] = json.dumps(json.loads(file.attrs["settings"]) | parts)
    assert cli("review", "run.h5").status == 0
    assert not Path("ran").exists()


def test_a_damaged_run_gets_one_line(scanned, tmp_path):
    with h5py.File(path := shutil.copy(scanned / "run.h5", tmp_path), "r+") as file:
        file["actions"][3, 0] = 999
    assert cli("review", path, "--out", tmp_path / "out").refused("from 0 to 47")
