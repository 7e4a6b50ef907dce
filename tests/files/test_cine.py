import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from recordings import FRAMES, save_dicom
from scipy.io import savemat
from skimage import data as photographs
from support import cli, save_video

from sonoloop.files.cine import open_cine


def save_gif(path):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(path, save_all=True, append_images=rest, duration=40)


def with_colour(frames):
    return np.repeat(frames[..., None], 3, -1)


def save_legacy_zea(path):
    with h5py.File(path, "w") as file:
        file["data/image"] = FRAMES / 255 * 60 - 60


def save_tiff(path):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(path, save_all=True, append_images=rest)


LOSSLESS = {
    "loop.npz": lambda p: np.savez_compressed(p, frames=FRAMES, rate=30),
    "loop.mat": lambda p: savemat(p, {"frames": FRAMES, "rate": 30}),
    "loop.mha": lambda p: sitk.WriteImage(sitk.GetImageFromArray(FRAMES), p),
    "packed.mha": lambda p: sitk.WriteImage(sitk.GetImageFromArray(FRAMES), p, True),
    "loop.nrrd": lambda p: sitk.WriteImage(sitk.GetImageFromArray(FRAMES), p, True),
    "colour.nrrd": lambda p: sitk.WriteImage(sitk.GetImageFromArray(with_colour(FRAMES)), p),
    "colour.mha": lambda p: sitk.WriteImage(sitk.GetImageFromArray(with_colour(FRAMES)), p),
    "struct.mat": lambda p: savemat(p, {"scan": {"frames": FRAMES.transpose(1, 2, 0), "fps": 9}}),
    "legacy.hdf5": save_legacy_zea,
    "stack.tif": save_tiff,
    "bytes.npy": lambda p: np.save(p, FRAMES),
    "unit.npy": lambda p: np.save(p, FRAMES / 255),
    "floats.npy": lambda p: np.save(p, FRAMES.astype(">f4")),
    "decibels.npy": lambda p: np.save(p, FRAMES / 255 * 60 - 60),
    "colour.npy": lambda p: np.save(p, with_colour(FRAMES)),
    "loop.nii.gz": lambda p: nibabel.save(nibabel.Nifti1Image(FRAMES.T, np.eye(4)), p),
    "slab.nii": lambda p: nibabel.save(nibabel.Nifti1Image(FRAMES.T[:, :, None], np.eye(4)), p),
    "loop.gif": save_gif,
    "loop.mkv": lambda p: save_video(p, FRAMES),
    "LOOP.AVI": lambda p: save_video(p, FRAMES),
    "colour.mov": lambda p: save_video(
        p, with_colour(FRAMES), "png", "rgb24", movflags="faststart"
    ),
    "loop.dcm": save_dicom,
    "IM0001": save_dicom,
    "rle.dcm": lambda p: save_dicom(p, rle=True),
    "rgb.dcm": lambda p: save_dicom(p, with_colour(FRAMES), "RGB"),
    "inverted.dcm": lambda p: save_dicom(p, 255 - FRAMES, "MONOCHROME1"),
    "deep.dcm": lambda p: save_dicom(p, FRAMES.astype(np.uint16) * 257, bits=16),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_lossless_format_gives_the_same_frames(tmp_path, name):
    LOSSLESS[name](tmp_path / name)
    assert np.array_equal(list(open_cine(tmp_path / name).frames()), FRAMES)


@pytest.mark.parametrize("name", LOSSLESS)
@pytest.mark.parametrize(("kept", "cause"), [(0, "empty"), (0.5, "truncated")])
def test_a_cut_off_file_is_refused(tmp_path, name, kept, cause):
    LOSSLESS[name](path := tmp_path / name)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    result = cli("scan", path, "--out", tmp_path / "out")
    assert result.refused(str(path))
    assert cause in result.err.replace(str(path), "")


def slide(path):
    frames = np.full((4, 120, 160), 200, np.uint8)
    frames[:, 30:90, 40:120] = 90
    save_video(path, frames)


UNFIT = {
    "notes.txt": (lambda p: p.write_text("Dear colleague,\n" * 99), "not a cine loop"),
    "list.m3u8": (lambda p: p.write_text("ffconcat version 1.0\nfile a.mkv\n"), "not a cine loop"),
    "ct.dcm": (lambda p: save_dicom(p, Modality="CT"), "not ultrasound"),
    "photo.png": (lambda p: Image.fromarray(photographs.astronaut()).save(p), "colour picture"),
    "slide.mkv": (slide, "ultrasound"),
    "black.npy": (lambda p: np.save(p, 0 * FRAMES), "blank"),
    "signal.npy": (lambda p: np.save(p, np.ones(99)), "shape"),
    "objects.npy": (lambda p: np.save(p, np.array([{}])), "Python objects"),
    "rf.npy": (lambda p: np.save(p, np.sin(FRAMES * 1.0) * 900), "RF"),
    "last.npy": (lambda p: np.save(p, FRAMES.transpose(1, 2, 0)), "--axes"),
    "huge.dcm": (lambda p: save_dicom(p, Rows=60000, Columns=60000), "limit"),
}


@pytest.mark.parametrize("name", UNFIT)
def test_an_unfit_file_is_refused_with_its_cause(tmp_path, name):
    write, cause = UNFIT[name]
    write(tmp_path / name)
    assert cli("scan", tmp_path / name, "--out", tmp_path / "out").refused(cause)


def test_stated_axes_timing_and_spacing_are_used(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES.transpose(1, 2, 0))
    assert np.array_equal(list(open_cine(tmp_path / "a.npy", "yxt").frames()), FRAMES)
    save_dicom(tmp_path / "a.dcm", PixelAspectRatio=[2, 3])
    cine = open_cine(tmp_path / "a.dcm")
    assert (cine.rate, cine.aspect) == (50, 1.5)


def test_numbered_frames_are_read_in_the_order_of_their_numbers(tmp_path):
    for number, frame in enumerate(FRAMES, 6):
        Image.fromarray(frame).save(tmp_path / f"frame {number}.png")
    (tmp_path / "Thumbs.db").write_text("x")
    assert np.array_equal(list(open_cine(tmp_path).frames()), FRAMES)


def test_a_tinted_image_is_still_ultrasound(tmp_path):
    np.save(tmp_path / "a.npy", (FRAMES[..., None] * [1, 0.7, 0.3]).astype(np.uint8))
    assert not open_cine(tmp_path / "a.npy").colourful
