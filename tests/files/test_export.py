"""The millimetres, seconds and flags of the DICOM and zea exports."""

import os
import shutil
import subprocess
from dataclasses import replace

import h5py
import numpy as np
import pydicom
import pytest
from recordings import FRAMES
from support import FAN

from sonoloop.acoustics import geometry
from sonoloop.files.cine import open_cine
from sonoloop.files.export import export
from sonoloop.files.pixels import Cine
from sonoloop.files.survey import Survey

TIMES = (0.0, 0.02, 0.06)
VALID = np.ones((65, 77), bool)
LINES = np.full((3, 65, 77), 0.2, np.float32)
LINES[:, 48, 58] = 1  # at three quarters of the depth, and 20 degrees


def recording(pixel_size=(5e-4, 5e-4), **stated):
    cine = Cine(lambda: iter(FRAMES[:3]), **{"rate": 50, "times": TIMES} | stated)
    return Survey(cine, 3, FAN, geometry.inside(FAN, (160, 200)), FRAMES[0], pixel_size)


def polar():
    layout, whole = geometry.Sector(0, 0, 4, 70, -38, 38), geometry.parse("lines", (160, 200))
    made = recording(None, is_lines=True, layout=layout)
    return replace(made, geometry=whole, usable=np.ones((160, 200), bool))


def centre_of_spot(picture):
    return np.argwhere(picture > 150).mean(0)


@pytest.mark.parametrize("source", [recording, polar])
def test_calipers_measure_true_millimetres_in_both_exports(tmp_path, source):
    expected = (4 + 0.75 * 66) * np.array([np.cos(np.radians(20)), np.sin(np.radians(20))])
    for name in ("a.dcm", "a.hdf5"):
        export(tmp_path / name, LINES, source(), VALID)
        assert open_cine(tmp_path / name).times == pytest.approx(TIMES)
    cine = open_cine(tmp_path / "a.dcm")
    spot = centre_of_spot(next(cine.frames()))
    assert (spot - cine.regions[0].origin) * cine.pixel_size * 1e3 == pytest.approx(
        expected, abs=0.4
    )
    with h5py.File(tmp_path / "a.hdf5") as file:
        coordinates = file["tracks/track_0/data/image/coordinates"][()]
    assert 1e3 * coordinates[*spot.round().astype(int), ::-2] == pytest.approx(expected, abs=0.6)
    assert open_cine(tmp_path / "a.hdf5").pixel_size == pytest.approx(cine.pixel_size)


def test_no_scale_or_time_is_made_up(tmp_path):
    for name in ("a.dcm", "a.hdf5"):
        export(tmp_path / name, LINES, recording(None, rate=None, times=None), VALID)
        assert open_cine(tmp_path / name).pixel_size is None
    assert open_cine(tmp_path / "a.hdf5").rate is None
    assert "placeholder" in pydicom.dcmread(tmp_path / "a.dcm").DerivationDescription


def test_loss_and_blanked_text_are_declared(tmp_path):
    export(tmp_path / "clean.dcm", LINES, recording(), VALID)
    marked = recording(lossy=True)
    marked.usable[80:90, 80:120] = False
    export(tmp_path / "marked.dcm", LINES, marked, VALID)
    clean, marked = (pydicom.dcmread(tmp_path / name) for name in ("clean.dcm", "marked.dcm"))
    assert (clean.LossyImageCompression, clean.BurnedInAnnotation) == ("00", "NO")
    assert (marked.LossyImageCompression, marked.BurnedInAnnotation) == ("01", "YES")
    assert marked.pixel_array[:, 80:90, 80:120].min() > 51


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize(
    "source",
    [recording(), recording((2e-4, 3e-4), lossy=True), recording(None, rate=None, times=None)],
)
def test_dciodvfy_finds_no_error(tmp_path, source):
    export(tmp_path / "a.dcm", LINES, source, VALID)
    verdict = subprocess.run(["dciodvfy", tmp_path / "a.dcm"], capture_output=True, text=True)
    assert "USMultiFrameImage" in verdict.stderr
    assert "Error" not in verdict.stderr, verdict.stderr


ZEA = """
import numpy as np, zea
from zea.beamform.pixelgrid import polar_pixel_grid
with zea.File("ours.hdf5") as file:
    file.validate_spec()
values = np.arange(2 * 40 * 30, dtype=np.uint8).reshape(2, 40, 30)
grid = np.float32(polar_pixel_grid((-0.5, 0.5), (0.01, 0.12), 40, 30))
zea.File.create("polar.hdf5", data={"image": {"values": values, "coordinates": grid}})
"""


@pytest.mark.skipif(not os.environ.get("SONOLOOP_ZEA"), reason="SONOLOOP_ZEA names no Python")
def test_zea_accepts_our_coordinates_and_we_read_its_polar_grid(tmp_path):
    export(tmp_path / "ours.hdf5", LINES, recording(), VALID)
    environment = os.environ | {"KERAS_BACKEND": "torch", "ZEA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(
        [os.environ["SONOLOOP_ZEA"], "-c", ZEA], cwd=tmp_path, env=environment, check=True
    )
    cine = open_cine(tmp_path / "polar.hdf5")
    assert (cine.layout.near, cine.layout.right) == pytest.approx((10, np.degrees(0.5)))
    assert sorted(next(cine.frames())[0]) == list(range(30))
