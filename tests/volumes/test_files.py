"""Reading volumes, finding their pyramid, and placing them again in true millimetres."""

import h5py
import hdf5plugin
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.io import savemat
from scipy.ndimage import center_of_mass
from support import screen

from sonoloop import InputError
from sonoloop.acoustics.pyramid import SWEEPS, Block, Pyramid, sample_points
from sonoloop.files.cine import kind_of
from sonoloop.files.formats.hdf5 import readable
from sonoloop.files.volume_export import export_volumes
from sonoloop.files.volumes import open_volumes
from sonoloop.link.volumes import VolumeLayout

LINES = np.random.default_rng(0).integers(1, 255, (5, 24, 20, 16), np.uint8)
SPOT = np.array([8.0, -6.0, 50.0])  # millimetres from the apex
STEPS = np.array([1.5, 1.25, 1.0])


def cartesian():
    """(x, y, z, t): a pyramid of 60 by 50 degrees with a bright spot, and its grid's affine."""
    affine = np.diag([*STEPS, 1])
    affine[:3, 3] = -42, -36, 6
    x, y, z = points = (np.indices((57, 59, 78)).T * STEPS + affine[:3, 3]).T
    radius = np.linalg.norm(points, axis=0)
    inside = (abs(x) < z * np.tan(np.radians(30))) & (abs(y) < z * np.tan(np.radians(25)))
    spot = np.exp(-np.square(points.T - SPOT).sum(-1).T / 32)
    volume = (40 + 200 * spot) * (inside & (radius > 10) & (radius < 80))
    return np.stack([volume] * 2, -1).astype(np.uint8), affine


def spot_in(values):
    return np.array(center_of_mass((values / values.max() - 0.5).clip(0)))


def save_itk(path, source):
    sitk.WriteImage(sitk.ReadImage(source), path)


@pytest.mark.parametrize("stored", ["as it is", "apex last", "depth first"])
@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_pyramid_is_found_and_the_export_lies_on_the_original(tmp_path, name, stored):
    image = nibabel.Nifti1Image(*cartesian())
    image.header.set_xyzt_units("mm", "sec")
    turn = {"apex last": [[0, 1], [1, 1], [2, -1]], "depth first": [[1, 1], [2, 1], [0, 1]]}
    nibabel.save(
        image.as_reoriented(np.array(turn.get(stored, [[0, 1], [1, 1], [2, 1]]))),
        tmp_path / "b.nii",
    )
    save_itk(tmp_path / name, tmp_path / "b.nii")
    assert kind_of(tmp_path / name) == "volumes"
    volumes = open_volumes(tmp_path / name, (64, 32, 32))
    solid = volumes.solid  # which lies a voxel inside the 60 by 50 degrees
    assert (solid.near, solid.far, solid.azimuth, solid.elevation) == pytest.approx(
        (10, 79, 57, 47), abs=1.5
    )
    assert volumes.in_millimetres and volumes.valid.mean() > 0.95
    export_volumes(tmp_path / "out.nii.gz", volumes.frames(), volumes)
    written = nibabel.load(tmp_path / "out.nii.gz")
    spot = nibabel.affines.apply_affine(written.affine, spot_in(written.get_fdata()[..., 1]))
    assert spot == pytest.approx(SPOT, abs=0.3)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.seq.nrrd"])
def test_exported_lines_have_true_spacing_and_times(tmp_path, name):
    solid = Pyramid(10, 80, 60, 50)
    spot = np.exp(-np.square(sample_points(solid, (48, 32, 32)).T - SPOT).sum(-1).T / 32)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["data/image/values"] = (40 + 200 * np.stack([spot] * 3)).astype(np.uint8)
        file["data/image/coordinates"] = np.moveaxis(sample_points(solid, spot.shape), 0, -1) / 1e3
        file["data/image/timestamps"] = np.arange(3) / 20
    volumes = open_volumes(tmp_path / "a.hdf5")
    export_volumes(tmp_path / name, volumes.frames(), volumes)
    image = sitk.ReadImage(tmp_path / name)  # which is in LPS
    first = sitk.GetArrayFromImage(image)
    index = spot_in(first[0] if image.GetDimension() == 4 else first[..., 0])[::-1].tolist()
    place = image.TransformContinuousIndexToPhysicalPoint(index + [0] * (image.GetDimension() - 3))
    assert np.multiply(place[:3], [-1, -1, 1]) == pytest.approx(SPOT, abs=0.3)
    again = open_volumes(tmp_path / name)
    assert (again.rate, again.length) == (pytest.approx(20), 3)
    assert again.solid.azimuth == pytest.approx(56, abs=1.5)  # without the rim


@pytest.mark.parametrize("solid", [*(Pyramid(5, 90, 70, 40, n) for n in SWEEPS), Block(50, 30, 20)])
def test_zeas_coordinates_give_the_layout(tmp_path, solid):
    points = np.moveaxis(sample_points(solid, LINES.shape[1:]), 0, -1) + [0, 0, -5]  # noqa: RUF005
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        image = file.create_group("tracks/track_0/data/image")
        image.create_dataset(
            "values", data=LINES, chunks=(2, 16, 20, 9), **hdf5plugin.Blosc("zstd")
        )
        image["coordinates"] = points / 1e3
    volumes = open_volumes(tmp_path / "a.hdf5")
    assert vars(volumes.solid) == pytest.approx(vars(solid), abs=0.2)
    assert np.array(list(volumes.frames())) == pytest.approx(LINES / 255)


def test_blosc_chunks_read_like_any_dataset_and_other_filters_are_named(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = hdf5plugin.Blosc("zstd", 7, hdf5plugin.Blosc.BITSHUFFLE)
        data = file.create_dataset("a", (7, 24, 20, 16), "f4", chunks=(2, 9, 20, 5), **options)
        data[:5] = LINES
        file.flush()
        for index in (3, -1, (), np.s_[1:6:2, 4], np.s_[2, :, 3:5]):
            assert np.array_equal(readable(data)[index], data[index])
        other = file.create_dataset("b", (4,), "u1", compression=40000, allow_unknown_filter=True)
        with pytest.raises(InputError, match="filter 40000"):
            readable(other)


def test_arrays_are_lines_already(tmp_path):
    np.savez(tmp_path / "a.npz", volumes=LINES)
    np.save(tmp_path / "b.npy", LINES.T / 255)
    savemat(tmp_path / "c.mat", {"scan": {"volumes": np.moveaxis(LINES, 0, -1)}})
    for name, axes in (("a.npz", None), ("b.npy", "yxzt"), ("c.mat", None)):
        volumes = open_volumes(tmp_path / name, axes=axes)
        assert np.array(list(volumes.frames())) == pytest.approx(LINES / 255)
        assert volumes.geometry == "lines"
    finer = next(open_volumes(tmp_path / "a.npz", (47, 39, 16)).frames())
    assert finer[::2, ::2] == pytest.approx(LINES[0] / 255, abs=1e-4)
    stated = open_volumes(tmp_path / "a.npz", None, "block:length=10,width=4,height=6", depth=50)
    assert stated.solid == Block(50, 20, 30)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [(0 * LINES, {}, "blank"), (LINES - 128.0, {}, "RF"), (LINES, {"axes": "tyx"}, "--axes"),
     (LINES, {"depth": 90}, "--geometry"), (LINES, {"geometry": "sector:x=1"}, "pyramid, block"),
     (LINES, {"shape": (112, 112)}, "three numbers"), (LINES[0, 0], {}, "shape")],
)  # fmt: skip
def test_unfit_input_is_refused_with_its_cause(tmp_path, values, options, cause):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=cause):
        open_volumes(tmp_path / "a.npy", **options)


def test_a_served_volume_is_placed_in_millimetres():
    shape, solid = (48, 32, 32), Pyramid(10, 80, 60, 50)
    spot = np.exp(-np.square(sample_points(solid, shape).T - SPOT).sum(-1).T / 32)
    layout = VolumeLayout.of(shape, "pyramid:near=1,far=8,azimuth=60,elevation=50", 70)
    pixels, steps, centre = layout.place(spot.astype(np.float32))
    index = (spot_in(pixels) - np.subtract(pixels.shape, 1) / 2)[::-1]
    left, back, up = centre + index @ steps
    assert (left, -up, back) == pytest.approx(SPOT, abs=0.3)


def test_the_real_valve_goes_to_lines_and_back(data, tmp_path):
    volumes = open_volumes(path := data / "volumes/valve-cartesian.nii.gz")
    assert (volumes.solid.azimuth, volumes.solid.elevation) == pytest.approx((67, 58), abs=2)
    export_volumes(tmp_path / "a.nii.gz", volumes.frames(), volumes)
    original, ours = nibabel.load(path), nibabel.load(tmp_path / "a.nii.gz")
    assert ours.affine == pytest.approx(original.affine, abs=1e-4)
    before, after = original.get_fdata(), ours.get_fdata()
    assert abs(before - after)[after > 0].mean() < 5
    assert after.sum() > 0.9 * before.sum()  # the rim is left out


@pytest.mark.parametrize("suffix", [".nii.gz", ".npy", ".mat"])
def test_a_name_on_a_stack_of_screens_is_blanked(tmp_path, suffix):
    named, plain = (screen(text=text, at=(60, 80)) for text in ("DOE^JANE 1961", None))
    path = tmp_path / f"stack{suffix}"
    volumes = []
    for stack in (named, plain):
        if suffix == ".npy":
            np.save(path, stack)
        elif suffix == ".mat":
            savemat(path, {"stack": stack.transpose(1, 2, 0)})
        else:
            nibabel.save(nibabel.Nifti1Image(stack.T, np.diag([0.5, 0.5, 2, 1])), path)
        opened = open_volumes(path, geometry="lines")
        volumes.append((next(opened.frames()), opened.valid))
    (blanked, valid), (whole, all_valid) = volumes
    assert all_valid.all() and 0.9 < valid.mean() < 1
    assert np.array_equal(blanked, whole * valid)
