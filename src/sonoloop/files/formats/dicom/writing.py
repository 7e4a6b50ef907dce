"""Multi-frame ultrasound DICOM, marked as derived, with new identifiers and no patient."""

from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pydicom
from pydicom import uid
from pydicom.tag import Tag

from sonoloop.errors import InputError
from sonoloop.files.formats.dicom.calibration import CENTIMETRES, TISSUE, TWO_DIMENSIONAL
from sonoloop.files.pixels import USUAL_RATE, Cine, StatedRegion

REQUIRED_BUT_EMPTY = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientOrientation",
    "StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName",
    "Laterality", "Manufacturer",
)  # fmt: skip
LARGEST_ELEMENT = 2**32 - 2  # bytes
LONGEST_VECTOR = 2**16 - 2  # bytes of a list of decimal numbers
SCALING_PROTECTED = 2  # a region's flag: the picture may not be rescaled by hand


def write_dicom(path: Path, cine: Cine, description: str) -> None:
    """States that annotation may be burned in, unless `cine.echoes_only`."""
    with TemporaryFile(dir=path.parent) as pixels:
        length = 0
        for frame in cine.frames():
            length += 1
            if pixels.write(frame.tobytes()) * length >= LARGEST_ELEMENT:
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
        file.SeriesNumber = file.InstanceNumber = 1
        file.ImageType = ["DERIVED", "SECONDARY", "", "0001"]  # the last means 2D imaging
        file.DerivationDescription = description
        if cine.rate is None:  # but the standard requires one
            file.DerivationDescription += " The frame time is a placeholder."
        file.SeriesDescription = "sonoloop: inferred, not for diagnosis"
        file.BurnedInAnnotation = "NO" if cine.echoes_only else "YES"
        file.LossyImageCompression = "01" if cine.lossy else "00"
        _set_timing(file, cine, length)
        if regions := [_region(region) for region in cine.regions if region.pixel_size]:
            file.SequenceOfUltrasoundRegions = regions
        if (wide := round(10_000 * (cine.aspect or 1))) != 10_000:
            file.PixelAspectRatio = [10_000, wide]
        file.save_as(path, enforce_file_format=True)


def _set_timing(file: pydicom.Dataset, cine: Cine, length: int) -> None:
    intervals = [f"{1e3 * step:.6g}" for step in np.diff((cine.times or ())[:length], prepend=0)]
    fits = sum(len(text) + 1 for text in intervals) <= LONGEST_VECTOR
    if len(intervals) == length and len(set(intervals[1:])) > 1 and fits:
        file.FrameTimeVector, file.FrameIncrementPointer = intervals, Tag("FrameTimeVector")
    else:
        file.FrameTime = f"{1e3 / (cine.rate or USUAL_RATE):.6g}"
        file.FrameIncrementPointer = Tag("FrameTime")


def _region(region: StatedRegion) -> pydicom.Dataset:
    assert region.pixel_size is not None
    item = pydicom.Dataset()
    item.RegionSpatialFormat, item.RegionDataType = TWO_DIMENSIONAL, TISSUE
    item.RegionFlags = SCALING_PROTECTED
    for corner, value in zip(("MinY0", "MaxY1", "MinX0", "MaxX1"), region.box, strict=True):
        setattr(item, f"RegionLocation{corner}", int(value))
    for n, axis in enumerate("YX"):
        step = 100 * region.pixel_size[n]
        setattr(item, f"PhysicalUnits{axis}Direction", CENTIMETRES)
        setattr(item, f"PhysicalDelta{axis}", step)
        if region.origin is not None:
            nearest = round(region.origin[n])
            setattr(item, f"ReferencePixel{axis}0", nearest - int(region.box[2 * n]))
            setattr(item, f"ReferencePixelPhysicalValue{axis}", (nearest - region.origin[n]) * step)
    return item
