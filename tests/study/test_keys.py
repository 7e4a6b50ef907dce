"""A study never mixes up two recordings, two models or two versions of a user's code."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from support import beating

import sonoloop
from sonoloop.networks.storage import read_model

QUICK = {
    "geometry": "lines",
    "shape": (16, 16),
    "models": "hold",
    "policies": "golden",
    "budgets": 2,
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", beating(4, (16, 16)))
    return tmp_path


def study(files="a.npy", **settings):
    return sonoloop.study(files=files, overwrite=True, **QUICK | settings)


def test_files_with_one_header_and_different_pixels_get_their_own_figures(home):
    for seed in (1, 2):
        (folder := home / f"patient{seed}").mkdir()
        pixels = (255 * beating(4, (16, 16), seed)).astype(np.uint8)
        sitk.WriteImage(sitk.GetImageFromArray(pixels), folder / "cine.mhd")
    assert len({path.read_bytes() for path in home.glob("*/cine.mhd")}) == 1
    first, second = study("*/cine.mhd").rows
    assert first["psnr"] != second["psnr"]


def test_a_copy_counts_once_even_in_another_format():
    shutil.copy("a.npy", "b.npy")
    np.savez("c.npz", np.load("a.npy"))
    result = study(["a.npy", "b.npy", "c.npz"], policies=["golden", "random"])
    assert {row["recording"] for row in result.rows} == {"recording 1"}
    assert result.tables.copies == {"recording 2": "recording 1", "recording 3": "recording 1"}
    assert "one recording cannot show" in result.verdict


@pytest.mark.parametrize(
    "suffix", [".nii", ".nii.gz", ".tif", ".png", ".mhd", ".dcm", ".mp4", ".h5"]
)
def test_a_damaged_files_name_reaches_no_output(home, suffix):
    (home / "Roe_Mary").mkdir()
    header = b"ObjectType = Image\nNDims = 2\nDimSize = 4 4\nElementType = MET_UCHAR\n"
    content = header + b"ElementDataFile = Mary_1955.raw\n" if suffix == ".mhd" else b"x" * 999
    (path := home / f"Roe_Mary/Roe_Mary_1955{suffix}").write_bytes(content)
    result = study(["a.npy", path])
    assert "Roe_Mary_1955" in result.failures["recording 2"]
    for output in result.out.rglob("*.*"):
        assert b"Mary_" not in output.read_bytes()
        assert b"Roe_" not in output.read_bytes()


@pytest.mark.parametrize("shipped", [False, True])
def test_changed_weights_are_run_again(home, shipped, monkeypatch):
    (folder := home / "package").mkdir()
    path, model = folder / "kalman.safetensors", read_model(None, "kalman")
    monkeypatch.setattr(
        sonoloop, "__file__", str(folder / "__init__.py") if shipped else sonoloop.__file__
    )
    for _ in range(2):
        model.weights["level"] = model.weights["level"] + np.float32(0.1)
        path.write_bytes(model.dumps())
        result = study(models="kalman" if shipped else path)
    assert len([*result.out.glob("runs/*")]) == 2


def test_editing_a_module_or_one_that_it_imports_runs_only_its_runs_again(home):
    (home / "edited_policy.py").write_text(
        "def pick(forecast, budget, rng):\n    from edited_helper import START\n"
        "    return range(START, START + budget)\n"
    )
    scores = []
    for start in (0, 7):
        (home / "edited_helper.py").write_text(f"START = {start}\n")
        result = study(policies=["golden", "edited_policy:pick"], keep_own_runs=True)
        scores.append([row["psnr"] for row in result.rows])
    assert scores[0][0] == scores[1][0]
    assert scores[0][1] != scores[1][1]
    assert len([*result.out.glob("runs/*")]) == 3


def test_own_code_is_run_again_since_its_data_may_have_changed(home):
    (home / "reading_metric.py").write_text(
        "import numpy\ndef stored(belief, truth): return numpy.load('number.npy')\n"
    )
    for number in (1, 2):
        np.save("number.npy", number)
        assert study(metrics="reading_metric:stored").rows[0]["reading_metric:stored"] == number


def test_a_module_reaches_a_worker_that_cannot_see_its_folder(home):
    from distributed import LocalCluster

    (folder := home / "private").mkdir()
    (folder / "travelling.py").write_text("def lines(belief, truth): return len(belief.lines)\n")
    (folder / "study.toml").write_text('metrics = "travelling:lines"')

    def remove_module(items, what, total):
        (folder / "travelling.py").unlink()
        return items

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = {"scheduler": cluster.scheduler_address, "progress": remove_module}
        result = study(home / "a.npy", file=folder / "study.toml", **options)
    assert result.rows[0]["travelling:lines"] == 2
