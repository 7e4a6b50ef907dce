"""What a DICOM file states of its regions, its pixel size and its frame times."""

from dataclasses import replace

import numpy as np
import pydicom

from sonoloop.files.pixels import Box, Cine, StatedRegion

# Codes of DICOM PS3.3 C.8.5.5, the US Region Calibration module.
TWO_DIMENSIONAL, TISSUE, COLOUR_FLOW, CENTIMETRES = 1, 1, 2, 3


def calibrated(cine: Cine, tags: pydicom.Dataset) -> Cine:
    """`cine`, with what `tags` state."""
    regions, strips = _regions(tags)
    size = regions[0].pixel_size if regions else None
    tall, wide = _pair(tags, "PixelSpacing") or (1, 1)
    if size is None and (tall, wide) != (1, 1):
        size = tall / 1e3, wide / 1e3
    tall, wide = _pair(tags, "PixelAspectRatio") or (1, 1)
    rate, times = _timing(tags)
    return replace(
        cine,
        rate=rate if rate or times else cine.rate,
        times=times,
        aspect=wide / tall if wide != tall else cine.aspect,
        regions=regions,
        strips=strips,
        pixel_size=size,
    )


def _numbers(tags: pydicom.Dataset, name: str) -> list[float]:
    """A tag's values; none if it is absent or unreadable, as with a decimal comma."""
    try:
        return [float(value) for value in np.ravel(tags.get(name) or [])]
    except ValueError:
        return []


def _pair(tags: pydicom.Dataset, name: str) -> tuple[float, float] | None:
    values = _numbers(tags, name)
    return (values[0], values[1]) if len(values) == 2 and min(values) > 0 else None


def _timing(tags: pydicom.Dataset) -> tuple[float | None, tuple[float, ...] | None]:
    intervals = _numbers(tags, "FrameTimeVector")  # milliseconds since the frame before
    if len(intervals) == int(tags.get("NumberOfFrames") or 1) > 1 and min(intervals[1:]) > 0:
        return None, tuple(np.cumsum([0, *intervals[1:]]) / 1e3)
    for milliseconds in (*_numbers(tags, "FrameTime"), *intervals[1:2]):
        if milliseconds > 0:
            return 1e3 / milliseconds, None
    rates = _numbers(tags, "CineRate") + _numbers(tags, "RecommendedDisplayFrameRate")
    return next(iter(rates), None), None


def _regions(tags: pydicom.Dataset) -> tuple[tuple[StatedRegion, ...], tuple[Box, ...]]:
    """The B-mode regions from left to right, and the boxes of everything else."""
    images: list[StatedRegion] = []
    strips: list[Box] = []
    for item in tags.get("SequenceOfUltrasoundRegions") or []:
        form, content = item.get("RegionSpatialFormat"), item.get("RegionDataType")
        is_image = form == TWO_DIMENSIONAL and content in (None, 0, TISSUE, COLOUR_FLOW)
        box = _box(item, tags.Rows, tags.Columns)
        if box is None and is_image:  # the picture was rescaled, so nothing that is stated holds
            return (), ()
        if box is not None and is_image:
            images.append(_region(item, box))
        elif box is not None:
            strips.append(box)
    images.sort(key=lambda region: -_area(region.box))
    outermost = [
        region
        for n, region in enumerate(images)
        if not any(_area(_overlap(region.box, o.box)) > _area(region.box) / 2 for o in images[:n])
    ]
    return tuple(sorted(outermost, key=lambda region: region.box[::-1])), tuple(strips)


def _area(box: Box) -> int:
    return max(box[1] - box[0] + 1, 0) * max(box[3] - box[2] + 1, 0)


def _overlap(a: Box, b: Box) -> Box:
    return max(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), min(a[3], b[3])


def _box(item: pydicom.Dataset, rows: int, columns: int) -> Box | None:
    """The region's box, if it fits the picture or the picture has only lost its lower part."""
    top, bottom, left, right = (
        int(item.get(f"RegionLocation{corner}") or 0)
        for corner in ("MinY0", "MaxY1", "MinX0", "MaxX1")
    )
    cropped = right in (columns - 1, columns)
    if top < min(bottom, rows - 1) and left < right <= columns and (bottom <= rows or cropped):
        return top, min(bottom, rows - 1), left, min(right, columns - 1)
    return None


def _region(item: pydicom.Dataset, box: Box) -> StatedRegion:
    steps = [float(item.get(f"PhysicalDelta{axis}") or 0) for axis in "YX"]
    units = [item.get(f"PhysicalUnits{axis}Direction") for axis in "YX"]
    if units != [CENTIMETRES] * 2 or not all(0 < abs(step) < 1 for step in steps):
        return StatedRegion(box)
    origin = None
    if all(item.get(f"ReferencePixel{axis}0") is not None for axis in "YX"):
        row, column = (  # the reference pixel is counted from the region's corner
            corner
            + item[f"ReferencePixel{axis}0"].value
            - (item.get(f"ReferencePixelPhysicalValue{axis}") or 0) / step
            for axis, corner, step in zip("YX", box[::2], steps, strict=True)
        )
        origin = row, column
    return StatedRegion(box, (abs(steps[0]) / 100, abs(steps[1]) / 100), origin)
