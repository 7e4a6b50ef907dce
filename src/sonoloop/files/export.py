"""A reconstruction as DICOM or for zea, with the millimetres and seconds of its recording."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from sonoloop.acoustics import geometry as geometries
from sonoloop.acoustics.conversion import to_picture
from sonoloop.acoustics.geometry import Geometry, Sector
from sonoloop.files.pixels import Cine, StatedRegion, to_bytes
from sonoloop.files.survey import Survey, hatch

DERIVATION = "Inferred by sonoloop from a few scan lines a frame. Not for diagnosis."
DRAWN_SIDE = 512  # pixels: the longer side of a picture of lines that were never on a screen


def export(path: Path, frames: Iterable[np.ndarray], recording: Survey, valid: np.ndarray) -> None:
    """Writes `frames`, each (depth, line) in [0, 1], scan-converted like `recording`.

    A `path` that ends in .dcm is DICOM, and any other is zea's HDF5. `valid` (depth, line) marks
    the samples that saw echoes. What was blanked is hatched.
    """
    geometry, blanked, pixel_size = recording.geometry, recording.blanked, recording.pixel_size
    source = recording.cine
    if source.layout is not None and isinstance(layout := recording.layout, Sector):
        geometry, size, pixel_size = _drawn(layout)
        blanked = np.zeros(size, bool)
    rows, columns = map(np.arange, blanked.shape)
    convert = to_picture(geometry, (valid.shape[0], valid.shape[1]), rows, columns, valid)
    region = geometries.inside(geometry, (len(rows), len(columns)))
    hidden = blanked | (region & (convert(np.ones(valid.shape, np.float32)) == 0))

    def pictures() -> Iterator[np.ndarray]:
        for frame in frames:
            picture = to_bytes(convert(frame), 0, 1)
            yield hatch(picture, hidden) if hidden.any() else picture

    down, across = (np.flatnonzero(region.any(axis)).tolist() for axis in (1, 0))
    box = down[0], down[-1], across[0], across[-1]
    apex = (geometry.y, geometry.x) if isinstance(geometry, Sector) else None
    cine = replace(
        Cine(pictures, source.rate, times=source.times, lossy=source.lossy),
        aspect=pixel_size[1] / pixel_size[0] if pixel_size else getattr(geometry, "aspect", None),
        regions=(StatedRegion(box, pixel_size, apex or (box[0], (box[2] + box[3]) / 2)),),
        pixel_size=pixel_size,
        # Where text lay on the image itself, no search can promise to have found all of it.
        echoes_only=not blanked.any(),
    )
    if path.suffix.lower() == ".dcm":
        from sonoloop.files.formats.dicom.writing import write_dicom

        write_dicom(path, replace(cine, aspect=cine.aspect or source.aspect), DERIVATION)
    else:
        from sonoloop.files.formats.zea import write_zea

        write_zea(path, cine, DERIVATION)


def _drawn(layout: Sector) -> tuple[Geometry, tuple[int, int], tuple[float, float]]:
    """A picture that just holds `layout`: its geometry, its size, and its pixel size in metres."""
    outline = np.array(layout.to_picture(np.array([[0.0], [1.0]]), np.linspace(0, 1, 257)))
    low, extent = outline.min((1, 2)), np.ptp(outline, axis=(1, 2))
    step = float(extent.max()) / (DRAWN_SIDE - 1)
    moved = replace(layout, y=layout.y - float(low[0]), x=layout.x - float(low[1]))
    rows, columns = (np.ceil(extent / step - 1e-6).astype(int) + 1).tolist()
    return geometries.scaled(moved, 1 / step, 1 / step), (rows, columns), (step / 1e3, step / 1e3)
