"""`scan`, `review`, `serve`, `emulate` and `study`, on volumes."""

from contextlib import closing

import nibabel
import numpy as np
import pyigtl
import pytest
from support import cli, serving

import sonoloop
from sonoloop.acoustics.heart import beating_heart
from sonoloop.files.volumes import open_volumes
from sonoloop.link.client import Link
from sonoloop.link.lines import LineSession

SHAPE = (32, 32, 32)
PYRAMID = "pyramid:near=10,far=150,azimuth=64,elevation=64,sweep=0"


@pytest.fixture(scope="module")
def hearts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hearts")
    for seed in range(2):
        np.save(folder / f"DOE{seed}.npy", list(beating_heart(SHAPE, 6, seed=seed)))
    return folder


def test_the_generated_heart_beats_every_baseline(tmp_path):
    figures = cli("scan", "--volume", "--shape", 16, 32, 32, "--out", tmp_path, "--json").json
    assert (figures["lines_per_frame"], figures["geometry"]) == (64, PYRAMID)
    assert set(figures["baselines"]) == {
        "golden",
        "random",
        "hold with sweep",
        "planes, interpolated",
    }
    assert figures["reviewed"]["psnr"] > figures["psnr"]
    assert all(figures["psnr"] > other["psnr"] for other in figures["baselines"].values())
    assert sonoloop.load_run(tmp_path / "run.h5").mean.shape == (64, 16, 32, 32)


def test_a_scan_and_its_later_review_export_the_same_placed_volumes(hearts, tmp_path):
    exports = "--export", "nifti", "--export", "nrrd"
    options = "--geometry", PYRAMID, "--group", 2, 2, "--budget", 40, "--noise", 0.02, "--json"
    scan, review = tmp_path / "scan", tmp_path / "review"
    assert cli("scan", hearts / "DOE0.npy", *options, *exports, "--out", scan).json["psnr"] > 22
    assert cli("review", scan / "run.h5", *exports, "--out", review, "--json").json["frames"] == 6
    first, second = (nibabel.load(out / "reconstruction.nii.gz") for out in (scan, review))
    assert abs(first.get_fdata() - second.get_fdata()).max() <= 1
    assert first.header.get_xyzt_units()[0] == second.header.get_xyzt_units()[0] == "mm"
    assert open_volumes(scan / "reconstruction.seq.nrrd").solid.far == pytest.approx(146, abs=3)
    page = (scan / "report.html").read_text()
    assert all(plane in page for plane in ("Azimuth plane", "Elevation plane", "At one depth"))
    assert "DOE0.npy" not in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--dehaze"], "2D"), (["--task", "ventricle"], "volume"), (["--export", "dicom"], "nifti"),
     (["--model", "neural"], "volume"), (["--policy", "logdet"], "golden"),
     (["--shape", 112, 112], "three"), (["--budget", 2000], "1024")],
)  # fmt: skip
def test_what_is_for_loops_is_refused_for_volumes(hearts, tmp_path, options, cause):
    result = cli("scan", hearts / "DOE0.npy", *options, "--out", tmp_path / "out")
    assert result.refused(cause), result.err


def test_an_emulated_scanner_is_served_and_a_viewer_gets_a_true_volume(hearts):
    with serving(LineSession(sonoloop.LineAgent(SHAPE))) as port:
        figures = cli("emulate", hearts / "DOE0.npy", "--port", port, "--json").json
        assert figures["frames"] == 6
        assert figures["psnr"] > 22
        viewer = pyigtl.OpenIGTLinkClient("127.0.0.1", port)
        try:
            viewer.wait_for_message("ACTION", 10)
            with closing(Link(port=port)) as link:
                link.reset(PYRAMID)
                link.perceive(np.ones((32, 64), np.float32))
                scan = viewer.wait_for_message("SCAN", 10)
        finally:
            viewer.stop()
    voxel = abs(np.linalg.det(scan.ijk_to_world_matrix))
    solid_angle = 4 * np.arcsin(np.sin(np.radians(32)) ** 2)
    expected = solid_angle * (150**3 - 10**3) / 3
    assert voxel * (scan.image > 0.5).sum() == pytest.approx(expected, rel=0.03)


def test_a_study_ranks_policies_on_volumes(hearts, tmp_path):
    settings = 'shape = [32, 32, 32]\npolicies = ["golden", "sweep"]\nbudgets = [64]'
    (tmp_path / "plan.toml").write_text(f'files = ["{hearts}"]\n{settings}')
    result = cli("study", tmp_path / "plan.toml", "--out", tmp_path / "out")
    assert result.status == 0, result.err
    rows = np.genfromtxt(
        tmp_path / "out/results.csv", None, delimiter=",", names=True, encoding="utf-8-sig"
    )
    golden, sweep = (rows["psnr"][rows["policy"] == name] for name in ("golden", "sweep"))
    assert len(golden) == 2
    assert (golden > sweep + 3).all()
