"""Ultrasound DICOM. Only pixels, timing and calibration are read, never a patient's tags."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels

from sonoloop.errors import InputError
from sonoloop.files.pixels import Cine, StatedRegion, check_size, grey, is_colourful, to_bytes

ULTRASOUND = {"US", "IVUS", "OT", ""}  # OT and none: screen captures
REQUIRED_BUT_EMPTY = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientOrientation",
    "StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName",
    "SeriesNumber", "InstanceNumber", "Manufacturer",
)  # fmt: skip
TWO_DIMENSIONAL, TISSUE = 1, 1  # an ultrasound region's spatial format and data type


def read_dicom(path: Path) -> Cine:
    # Scanners bend the standard in many harmless ways, and a warning may quote a patient's tag.
    with warnings.catch_warnings(action="ignore"):
        tags = pydicom.dcmread(path, stop_before_pixels=True)
        if (modality := str(tags.get("Modality") or "")) not in ULTRASOUND:
            raise InputError(f"it is not ultrasound: its DICOM modality is {modality[:16]!r}")
        if "Rows" not in tags:
            raise InputError("this DICOM file is truncated, or holds no image")
        count = int(tags.get("NumberOfFrames") or 1)
        check_size(count, tags.Rows, tags.Columns)
        box, aspect = _calibration(tags)
        rate = _rate(tags)

    def pictures() -> Iterator[np.ndarray]:
        decoded = iter_pixels(path)
        for number in range(count):
            with warnings.catch_warnings(action="ignore"):
                try:
                    picture = _displayed(next(decoded), tags)
                except (StopIteration, AttributeError, ValueError, RuntimeError) as error:
                    reason = " ".join(str(error).split())[:160]
                    raise InputError(
                        f"frame {number + 1} of {count} is truncated or cannot be decoded: {reason}"
                    ) from error
            yield picture

    regions = (StatedRegion(box),) if box else ()
    return Cine(
        lambda: map(grey, pictures()), rate, aspect, is_colourful(next(pictures())), regions
    )


def _displayed(pixels: np.ndarray, tags: pydicom.Dataset) -> np.ndarray:
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(pixels, tags)
        return to_bytes(colours, 0, np.iinfo(colours.dtype).max)
    picture = to_bytes(pixels, 0, 2 ** (tags.BitsStored - tags.PixelRepresentation) - 1)
    return 255 - picture if tags.PhotometricInterpretation == "MONOCHROME1" else picture


def _rate(tags: pydicom.Dataset) -> float | None:
    intervals = np.ravel(tags.get("FrameTimeVector") or [])[1:]
    milliseconds = float(tags.get("FrameTime") or (intervals.mean() if len(intervals) else 0))
    stated = tags.get("CineRate") or tags.get("RecommendedDisplayFrameRate")
    return 1000 / milliseconds if milliseconds > 0 else float(stated or 0) or None


def _calibration(tags: pydicom.Dataset) -> tuple[tuple[int, int, int, int] | None, float | None]:
    """The B-mode region and its pixel aspect, unless the region does not fit the picture."""
    for region in tags.get("SequenceOfUltrasoundRegions") or []:
        kind = region.get("RegionSpatialFormat"), region.get("RegionDataType")
        top, bottom, left, right = (
            int(region.get(f"RegionLocation{corner}") or 0)
            for corner in ("MinY0", "MaxY1", "MinX0", "MaxX1")
        )
        fits = 0 <= top < bottom <= tags.Rows and 0 <= left < right <= tags.Columns
        if kind == (TWO_DIMENSIONAL, TISSUE) and fits:
            wide, tall = (abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")
            return (top, bottom, left, right), wide / tall if wide and tall else None
    tall, wide = tags.get("PixelSpacing") or tags.get("PixelAspectRatio") or (1, 1)
    return None, float(wide / tall) if wide != tall and tall else None


def write_dicom(path: Path, cine: Cine, length: int, description: str) -> None:
    """Multi-frame ultrasound, marked as derived, with new identifiers and no patient."""
    with TemporaryFile(dir=path.parent) as pixels:
        for frame in cine.frames():
            pixels.write(frame.tobytes())
        if pixels.tell() >= 2**32 - 2:
            raise InputError("the result is too large for one DICOM file, whose limit is 4 GiB")
        pixels.write(b"\0" * (pixels.tell() % 2))
        pixels.seek(0)
        file = pydicom.Dataset()
        file.set_pixel_data(frame, "MONOCHROME2", 8)
        for name in REQUIRED_BUT_EMPTY:
            setattr(file, name, None)
        file.PixelData, file.NumberOfFrames = pixels, length
        file.SOPClassUID, file.Modality = uid.UltrasoundMultiFrameImageStorage, "US"
        file.StudyInstanceUID, file.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        file.ImageType, file.DerivationDescription = ["DERIVED", "SECONDARY"], description
        file.SeriesDescription = "sonoloop: inferred, not for diagnosis"
        file.BurnedInAnnotation = "NO"
        file.FrameTime = f"{1000 / (cine.rate or 30):.6g}"
        file.FrameIncrementPointer = pydicom.tag.Tag("FrameTime")
        if cine.aspect not in (None, 1):
            file.PixelAspectRatio = [1000, round(1000 * (cine.aspect or 1))]
        file.save_as(path, enforce_file_format=True)
