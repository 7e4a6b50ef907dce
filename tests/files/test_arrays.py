"""MATLAB, MetaImage, NRRD, NIfTI and zea: what their headers say, and what a file holds."""

import struct

import h5py
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from recordings import FRAMES
from scipy.io import savemat

from sonoloop import InputError
from sonoloop.files.cine import kind_of, open_cine, source_files
from sonoloop.files.formats.matlab import load_variables
from sonoloop.files.rf import read_rf


def frames_of(path, axes=None):
    return np.array(list(open_cine(path, axes).frames()))


def cell(*items):
    made = np.empty(len(items), object)
    for number, item in enumerate(items):
        made[number] = item
    return made


def save_v73(path, variables):
    """As MATLAB does: transposed, with classes as attributes and cells as references."""

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                put(node, field, item)
        elif isinstance(value, str):
            node = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2"))
            kind = "char"
        elif (value := np.atleast_2d(value)).dtype == object:
            links = [[put(references, f"{name}{n}", item).ref] for n, item in enumerate(value[0])]
            node, kind = group.create_dataset(name, data=links, dtype=h5py.ref_dtype), "cell"
        elif value.size == 0:
            node, kind = group.create_dataset(name, data=np.zeros(2, "u8")), "double"
            node.attrs["MATLAB_empty"] = 1
        else:
            pairs = [("real", float), ("imag", float)]
            stored = value.view(pairs) if np.iscomplexobj(value) else value
            node, kind = group.create_dataset(name, data=stored.T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        references = file.create_group("#refs#")
        for name, value in variables.items():
            put(file, name, value)


def test_every_matlab_version_gives_the_same_variables(tmp_path):
    variables = {
        "param": {"fs": 2e7, "none": np.empty((0, 0)), "name": "P4-2", "inner": {"n": np.ones(3)}},
        "iq": np.arange(6).reshape(2, 3) * (1 + 2j),
        "buffers": cell(np.ones((2, 3, 4)), np.zeros((5, 2))),
    }
    savemat(tmp_path / "old.mat", variables)
    save_v73(tmp_path / "new.mat", variables)
    old, new = (load_variables(tmp_path / name) for name in ("old.mat", "new.mat"))
    np.testing.assert_equal(new, old)
    assert isinstance(old["buffers"], list)
    assert new["buffers"][0].shape == (2, 3, 4)


@pytest.mark.parametrize("save", [savemat, save_v73])
def test_two_loops_are_both_named_and_either_can_be_chosen(tmp_path, save):
    loops = FRAMES.transpose(1, 2, 0)
    save(tmp_path / "a.mat", {"ImgData": cell(loops, loops // 2)})
    with pytest.raises(InputError, match=r"ImgData\.1.*ImgData\.2.*add :ImgData\.1"):
        open_cine(tmp_path / "a.mat")
    assert np.array_equal(frames_of(tmp_path / "a.mat:ImgData.2"), FRAMES // 2)
    assert source_files(tmp_path / "a.mat:ImgData.2") == [tmp_path / "a.mat"]


def test_a_cell_that_holds_itself_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        node = file.create_dataset("a", (2, 1), h5py.ref_dtype)
        node[0, 0] = node[1, 0] = node.ref
    with pytest.raises(InputError, match="nested"):
        open_cine(tmp_path / "a.mat")


def save_itk(path, spacing, frames=FRAMES):
    image = sitk.GetImageFromArray(frames)
    image.SetSpacing(spacing)
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr", "a.nii.gz"])
def test_spacing_tells_frames_from_slices(tmp_path, name):
    for step in (1, 1.54, 0.02, 33):
        cine = open_cine(save_itk(tmp_path / name, (0.4, 0.2, step)))
        assert cine.pixel_size == pytest.approx((2e-4, 4e-4))
        assert cine.aspect == 2
    assert sorted(source_files(tmp_path / name)) == sorted(tmp_path.iterdir())
    assert kind_of(save_itk(tmp_path / name, (0.4, 0.2, 0.5))) == "volumes"
    with pytest.raises(InputError, match="slices"):
        open_cine(tmp_path / name)
    assert np.array_equal(frames_of(tmp_path / name, "xyt" if "nii" in name else "tyx"), FRAMES)


def test_a_pyramid_with_no_spacing_is_not_played(tmp_path):
    z, y, x = np.mgrid[:40, -20:20, -24:24]
    pyramid = (abs(x) < z * 0.7) & (abs(y) < z * 0.6) & (x**2 + y**2 + z**2 < 1550)
    with pytest.raises(InputError, match="slices"):
        open_cine(save_itk(tmp_path / "a.nrrd", (1, 1, 1), pyramid * np.uint8(90)))


def test_times_in_nifti_and_in_a_slicer_sequence(tmp_path):
    image = nibabel.Nifti1Image(FRAMES.T[:, :, None], np.eye(4))
    image.header.set_zooms((1, 1, 1, 20))
    image.header.set_xyzt_units("mm", "msec")
    nibabel.save(image, tmp_path / "a.nii")
    assert (open_cine(tmp_path / "a.nii").rate, open_cine(tmp_path / "a.nii").pixel_size) == (
        50,
        None,
    )
    header = {
        "kinds": ["list", "domain", "domain", "domain"],
        "space": "right-anterior-superior",
        "space directions": np.vstack([[np.nan] * 3, np.diag([0.3, 0.2, 1])]),
        "units": ["s", "", "", ""],
        "axis 0 index type": "numeric",
        "axis 0 index values": " ".join(str(5 + n / 40) for n in range(8)),
    }
    nrrd.write(str(tmp_path / "a.seq.nrrd"), FRAMES.transpose(0, 2, 1)[..., None], header)
    assert np.array_equal(frames_of(tmp_path / "a.seq.nrrd"), FRAMES)
    assert open_cine(tmp_path / "a.seq.nrrd").rate == pytest.approx(40)


def save_plus(path, frames, orientation, kind="BRIGHTNESS", **fields):
    image = sitk.GetImageFromArray(frames)
    fields |= {"UltrasoundImageOrientation": orientation, "UltrasoundImageType": kind}
    fields |= {f"Seq_Frame{n:04}_Timestamp": str(7 + n / 20) for n in range(len(frames))}
    for key, value in fields.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("name", ["a.igs.mha", "a.igs.nrrd"])
def test_plus_orientations_times_and_invalid_frames(tmp_path, name):
    stored = {"MFA": FRAMES, "MN": FRAMES[:, ::-1], "FM": FRAMES.mT, "NM": FRAMES.mT[..., ::-1]}
    for orientation, frames in stored.items():
        path = save_plus(tmp_path / name, frames, orientation, Seq_Frame0002_ImageStatus="INVALID")
        assert np.array_equal(frames_of(path), np.delete(FRAMES, 2, 0))
        cine = open_cine(path)
        assert (cine.is_lines, round(cine.rate)) == (orientation[1] == "M", 20)
        assert cine.times[2] == pytest.approx(0.15)


@pytest.mark.parametrize(("kind", "axis"), [("RF_I_LINE_Q_LINE", 2), ("RF_IQ_LINE", 3)])
def test_plus_iq_becomes_its_envelope_and_is_not_rf(tmp_path, rng, kind, axis):
    truth = np.maximum(FRAMES, np.eye(160, 200, dtype=np.uint8) * 255)
    iq = 10 ** (truth.mT / 85) * np.exp(2j * np.pi * rng.random(truth.mT.shape))
    pairs = np.stack([iq.real, iq.imag], axis).astype(np.float32)
    pairs = pairs.reshape((8, 400, 160) if axis == 2 else (8, 200, 320))
    path = save_plus(tmp_path / "a.mha", pairs, "FM", kind)
    assert np.array_equal(frames_of(path), truth)
    assert read_rf(path) is None


def test_a_header_cannot_name_a_file_outside_its_folder(tmp_path):
    (tmp_path / "inner").mkdir()
    header = save_itk(tmp_path / "a.mhd", (1, 1, 1)).read_text().replace("a.raw", "../a.raw")
    (tmp_path / "inner/a.mhd").write_text(header)
    with pytest.raises(InputError, match="not in its folder"):
        open_cine(tmp_path / "inner/a.mhd")


@pytest.mark.parametrize(
    "stored", [lambda x: x, lambda x: x[::-1, ::-1], lambda x: x.swapaxes(0, 1)]
)
def test_zeas_polar_images_are_lines_with_a_layout(tmp_path, stored):
    radius, angle = np.linspace(0.04, 0.15, 160)[:, None], np.radians(np.linspace(-30, 35, 200))
    x, z = radius * np.sin(angle), radius * np.cos(angle) - 0.04
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        image = file.create_group("tracks/track_0/data/image")
        image["values"] = np.array([stored(frame) for frame in FRAMES])
        image["coordinates"] = stored(np.stack([x, 0 * x, z], -1))
        image["timestamps"] = np.arange(8) / 55
    cine = open_cine(tmp_path / "a.hdf5")
    assert np.array_equal(list(cine.frames()), FRAMES)
    layout = cine.layout
    assert (layout.near, layout.far, layout.left, layout.right) == pytest.approx((40, 150, -30, 35))
    assert (cine.is_lines, round(cine.rate)) == (True, 55)


def test_each_kind_of_content_is_told_apart(tmp_path):
    np.savez(tmp_path / "volumes.npz", volumes=np.zeros((3, 20, 20, 20)))
    np.save(tmp_path / "loop.npy", np.zeros((3, 20, 20, 3)))
    savemat(tmp_path / "channels.mat", {"RF": np.zeros((20, 20, 3)), "param": {"fs": 1}})
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.attrs["format"] = "sonoloop-run"
    with h5py.File(tmp_path / "channels.hdf5", "w") as file:
        file["tracks/track_0/data/raw_data"] = np.zeros((1, 2, 20, 20, 1))
    with h5py.File(tmp_path / "loop.h5", "w") as file:
        file["my/frames"] = FRAMES
    assert all(kind_of(path) == path.stem for path in tmp_path.iterdir())
    assert np.array_equal(frames_of(tmp_path / "loop.h5"), FRAMES)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("a_env.raw", struct.pack("<5I", 1, 2, 3, 4, 1) + bytes(2 * 20), "Clarius"),
     ("a.vol", b"KRETZFILE 1.0   " + bytes(99), "Kretz"),
     ("a.tar", bytes(257) + b"ustar" + bytes(250), "tar archive"),
     ("a.mat", b"# Created by Octave 9", "-v7"),
     ("a.dat", bytes(range(256)), "any format")],
)  # fmt: skip
def test_a_sound_file_that_is_not_read_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        open_cine(tmp_path / name)
    assert "truncated" not in refusal.value.cause


def test_real_awkward_files_hold_their_loop(data):
    truth = np.load(data / "awkward/truth.npz")["frames"].astype(float)
    paths = [path for path in (data / "awkward").glob("*.*") if path.suffix != ".md"]
    for path in [*paths, data / "awkward/other/rgb-labelled-ybr.dcm"]:
        assert abs(frames_of(path) - truth).mean() < 0.5, path.name
    assert frames_of(data / "awkward/other/plus-sideways.igs.mha").shape == (5, 3640, 96)
