"""Ultrasound DICOM. Only pixels, timing and calibration are read, never a patient's tags."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

from sonoloop.errors import InputError
from sonoloop.files.formats.dicom import decoding
from sonoloop.files.formats.dicom.calibration import calibrated
from sonoloop.files.formats.dicom.display import colour_display, grey_display, palette_display
from sonoloop.files.pixels import Cine, check_size

ULTRASOUND = {"US", "IVUS", "OT", ""}  # OT and none: screen captures
CONVERT = "convert it to NRRD or NIfTI, for example with 3D Slicer"
PRIVATE_4D = f"Philips's private 4D class: {CONVERT}"
UNREAD_CLASSES = {
    "1.2.840.113543.6.6.1.3.10001": PRIVATE_4D,
    "1.2.840.113543.6.6.1.3.10002": PRIVATE_4D,
    uid.EnhancedUSVolumeStorage: f"an Enhanced US Volume, whose frames are slices: {CONVERT}",
    uid.MediaStorageDirectoryStorage: "a DICOMDIR, which is an index: name one of its files",
}
LOSSY_SYNTAXES = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    *uid.MPEGTransferSyntaxes,
)
TIME_TAGS = ("FrameTime", "FrameTimeVector")
SLICE_TAGS = ("SpacingBetweenSlices", "SliceLocationVector", "GridFrameOffsetVector")


def read_dicom(path: Path) -> Cine:
    # Scanners bend the standard in many harmless ways, and a warning may quote a patient's tag.
    with warnings.catch_warnings(action="ignore"):
        with decoding.opened(path) as (tags, _):
            _check_content(tags)
        if (syntax := tags.file_meta.TransferSyntaxUID) in uid.MPEGTransferSyntaxes:
            from sonoloop.files.formats.video import read_video

            cine = read_video(decoding.video_stream(path))
        else:
            cine = _pictures(path, tags)
        lossy = syntax in LOSSY_SYNTAXES or tags.get("LossyImageCompression") == "01"
        if syntax == uid.JPEG2000:  # which may be either
            lossy = tags.get("LossyImageCompression") != "00"
        return calibrated(replace(cine, lossy=lossy), tags)


def _check_content(tags: pydicom.Dataset) -> None:
    kind = uid.UID(tags.get("SOPClassUID") or tags.file_meta.get("MediaStorageSOPClassUID") or "")
    if kind in UNREAD_CLASSES:
        raise InputError(f"it is {UNREAD_CLASSES[kind]}")
    if (modality := str(tags.get("Modality") or "")) not in ULTRASOUND:
        raise InputError(f"it is not ultrasound: its DICOM modality is {modality[:16]!r}")
    if "Rows" not in tags:
        if kind and kind.is_private:
            raise InputError("it is of a private DICOM class, and holds no standard image")
        if kind and "Image Storage" not in kind.name and kind.name != kind:
            raise InputError(f"it holds no image: its DICOM class is {kind.name}")
        raise InputError("this DICOM file is truncated, or holds no image")
    count = int(tags.get("NumberOfFrames") or 1)
    check_size(count, tags.Rows, tags.Columns)
    spaced, timed = (any(tags.get(name) for name in names) for names in (SLICE_TAGS, TIME_TAGS))
    if count > 1 and spaced and not timed:
        raise InputError(f"its frames are slices of a volume, and not times: {CONVERT}")


def _pictures(path: Path, tags: pydicom.Dataset) -> Cine:
    def stored() -> Iterator[np.ndarray]:
        return decoding.stored_frames(path)

    if tags.PhotometricInterpretation == "PALETTE COLOR":
        show, colourful = palette_display(tags, next(stored()))
    elif tags.get("SamplesPerPixel", 1) > 1:
        show, colourful = colour_display(tags, next(stored()))
    else:
        next(stored())  # so that a file that cannot be decoded is refused at once
        show, colourful = grey_display(tags, stored), False
    return Cine(lambda: map(show, stored()), colourful=colourful)


def refuse_slices(first: Path, other: Path) -> None:
    """Refuses a series of which these two files lie at different places in the patient."""
    places = []
    for path in (first, other):
        with decoding.opened(path) as (tags, _), warnings.catch_warnings(action="ignore"):
            places.append([tags.get(name) for name in ("ImagePositionPatient", "SliceLocation")])
    if places[0] != places[1]:
        raise InputError(f"its files are slices of a volume, and not times: {CONVERT}")
