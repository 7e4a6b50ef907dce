"""Exports, zea's own files, and the real recordings."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from support import cli, screen

import sonoloop
from sonoloop import InputError, LineAgent, Replay
from sonoloop.files.cine import open_cine
from sonoloop.files.collection import split
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.record import Record
from sonoloop.lines.evaluation.replay import replay, resample

FRAMES = screen(frames=5, text="DOE^JANE")
ZEA = """
import numpy as np, zea
frames = np.load("loop.npy")
zea.File.create("bytes.hdf5", data={"image": {"values": frames}})
zea.File.create("decibels.hdf5", data={"image": {"values": np.float32(frames / 255 * 60 - 60)}})
with zea.File("reconstruction.hdf5") as file:
    file.validate()
    np.save("seen.npy", file.data.image.values[:])
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    np.save(folder / "loop.npy", FRAMES)
    assert (
        cli(
            "scan",
            folder / "loop.npy",
            "--budget",
            56,
            "--export",
            "dicom",
            "--export",
            "zea",
            "--out",
            folder,
        ).status
        == 0
    )
    return folder


def test_exports_are_marked_as_derived_and_hold_only_the_region(exported):
    file = pydicom.dcmread(exported / "reconstruction.dcm")
    assert (file.ImageType[0], file.PatientName, file.NumberOfFrames) == ("DERIVED", "", 5)
    assert not file.pixel_array[:, :20, :60].any()
    assert abs(file.pixel_array[:, 30:].astype(int) - FRAMES[:, 30:]).mean() < 3
    assert np.array_equal(
        list(open_cine(exported / "reconstruction.hdf5").frames()), file.pixel_array
    )


@pytest.mark.skipif(
    not os.environ.get("SONOLOOP_ZEA"), reason="SONOLOOP_ZEA names no Python with zea"
)
def test_zea_opens_ours_and_we_open_its(exported):
    environment = os.environ | {"KERAS_BACKEND": "torch", "ZEA_CACHE_DIR": str(exported / "cache")}
    subprocess.run(
        [os.environ["SONOLOOP_ZEA"], "-c", ZEA], cwd=exported, env=environment, check=True
    )
    assert np.array_equal(
        np.load(exported / "seen.npy"), pydicom.dcmread(exported / "reconstruction.dcm").pixel_array
    )
    for name in ("bytes", "decibels"):
        assert np.array_equal(list(open_cine(exported / f"{name}.hdf5").frames()), FRAMES)


def absurd_npy():
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**5, 10**5)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npy", absurd_npy()),
        (
            "a.mha",
            b"NDims = 3\nDimSize = 99999 99999 9999\n"
            b"ElementType = MET_UCHAR\nElementDataFile = LOCAL\n",
        ),
        ("a.pgm", b"P5 60000 60000 255\n"),
    ],
)
def test_an_absurd_size_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=r"limit|greater than file size"):
        open_cine(tmp_path / name)


def test_training_data_are_split_by_patient(tmp_path):
    for name in ("ann/1.npy", "ann/2.npy", "patient7_a.npy", "patient7_b.npy"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, FRAMES)
    train, held_out = split([tmp_path], None)
    assert ([p.name for p in train], len(held_out)) == (["1.npy", "2.npy"], 2)
    arguments = "--from", "default", "--steps", 1, "--out", tmp_path / "out", "--json"
    assert cli("train", "neural", tmp_path, *arguments).json["validation"]["psnr"] > 22


def test_every_real_file_works_or_names_its_cause(data):
    causes = {".raw": ".mhd", "_gt.nii.gz": "not ultrasound"}
    for path in [data / "formats", *(data / "formats").iterdir()]:
        if cause := next((c for end, c in causes.items() if path.name.endswith(end)), None):
            with pytest.raises(InputError, match=cause):
                survey(path)
        else:
            found = survey(path)
            linear = path.name.startswith(("ocular", "phantom"))
            assert found.geometry.name == ("linear" if linear else "sector")
            assert 0.2 < found.usable.mean() < 0.95


@pytest.mark.parametrize("name", ["lung-convex.mov", "ocular-linear.mp4"])
def test_on_unseen_anatomy_the_default_keeps_up_with_kalman(data, name):
    frames, valid = resample(survey(data / "formats" / name), (112, 112))
    frames, scores = list(frames)[:100], []
    for model in ("neural", "kalman"):
        record = Record(valid)
        for pair in replay(LineAgent(model=model), frames):
            record.add(*pair)
        scores.append(record.summary()["psnr"])
    assert scores[0] > scores[1] - 0.3


def test_a_real_heart_is_reconstructed_well(data):
    scanner = Replay.from_file(data / "echo/val/clean-53.mkv")
    errors = [
        abs(step.belief.mean - scanner.truth).mean() for step in sonoloop.run(LineAgent(), scanner)
    ]
    assert np.mean(errors) < 0.03


def test_a_run_file_of_format_1_opens_whole():
    run = sonoloop.load_run(Path(__file__).with_name("format-1.h5"))
    assert run.actions.tolist() == [[0, 2], [1, -1]]
    assert (run.seed, run.geometry, run.settings["budget"]) == (5, "lines", 2)
    assert run.mean.shape == run.std.shape == (2, 2, 3)
    assert np.nansum(run.measurements) == 3
    assert run.seconds.tolist() == [0.25, 0.25]
