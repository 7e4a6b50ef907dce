"""Reconstructed volumes as 4D NIfTI or NRRD, on a grid of voxels with their true spacing."""

import gzip
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

import numpy as np

from sonoloop.acoustics import voxels
from sonoloop.acoustics.pyramid import unit_block
from sonoloop.acoustics.voxels import Grid
from sonoloop.files.pixels import to_bytes
from sonoloop.files.volumes import Volumes

DERIVATION = "Inferred by sonoloop from a few lines a volume. Not for diagnosis."
LONGEST_SIDE = 256  # voxels, of a grid that is made for the purpose


def export_volumes(path: Path, frames: Iterable[np.ndarray], recording: Volumes) -> None:
    """Writes `frames`, one (depth, azimuth, elevation) in [0, 1] for each of `recording`'s.

    A `path` that ends in .nrrd is NRRD, and any other is NIfTI with gzip. Volumes that came from a
    grid go back onto it, so that a viewer lays the two over each other.
    """
    solid, shape = recording.solid or unit_block(recording.shape), recording.shape
    grid = recording.grid or voxels.grid_around(solid, shape, recording.pose, LONGEST_SIDE)
    convert = voxels.to_voxels(solid, shape, recording.pose, grid)
    covered = convert(recording.valid.astype(np.float32))
    gain = (covered > 0.5) / np.maximum(covered, 0.5)
    is_nrrd = path.suffix == ".nrrd"
    with path.open("xb") as file:
        if is_nrrd:
            file.write(_nrrd_header(grid, recording))
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
            if not is_nrrd:
                packed.write(_nifti_header(grid, recording))
            for frame in frames:
                packed.write(to_bytes(convert(frame * recording.valid) * gain, 0, 1).tobytes())


def _nifti_header(grid: Grid, recording: Volumes) -> bytes:
    from nibabel import Nifti1Header

    header = Nifti1Header()
    header.set_data_dtype(np.uint8)
    header.set_data_shape((*grid.shape, recording.length))
    header.set_qform(grid.affine, "scanner")
    header.set_sform(grid.affine, "scanner")
    header.set_zooms((*header.get_zooms()[:3], 1 / (recording.rate or 1)))
    header.set_xyzt_units("mm" if recording.in_millimetres else None, recording.rate and "sec")
    header["descrip"] = DERIVATION
    header.write_to(buffer := BytesIO())
    return buffer.getvalue()


def _nrrd_header(grid: Grid, recording: Volumes) -> bytes:
    """In the form of a 3D Slicer sequence. It is written here so that the volumes can stream."""
    *steps, origin = (f"({x:.9g},{y:.9g},{z:.9g})" for x, y, z in grid.affine[:3].T)
    lines = [
        "NRRD0005",
        f"content: {DERIVATION}",
        "type: uint8",
        "dimension: 4",
        "space: right-anterior-superior",
        f"sizes: {' '.join(map(str, grid.shape))} {recording.length}",
        f"space directions: {' '.join(steps)} none",
        f"space origin: {origin}",
        "kinds: domain domain domain list",
        "encoding: gzip",
    ]
    if recording.in_millimetres:
        lines.append('space units: "mm" "mm" "mm"')
    if (seconds := recording.seconds) is not None:
        lines += ['labels: "" "" "" "time"', 'units: "" "" "" "s"', "axis 3 index type:=numeric"]
        lines.append(f"axis 3 index values:={' '.join(f'{time:.9g}' for time in seconds)}")
    return "\n".join([*lines, "\n"]).encode()
