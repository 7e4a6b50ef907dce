"""Files as scanners and converters write them."""

import pydicom
from pydicom.uid import RLELossless, UltrasoundMultiFrameImageStorage, generate_uid
from support import screen

FRAMES = screen()


def save_dicom(path, pixels=FRAMES, colour="MONOCHROME2", bits=8, rle=False, **tags):
    file = pydicom.Dataset()
    file.set_pixel_data(pixels, colour, bits)
    file.SOPClassUID, file.SOPInstanceUID = UltrasoundMultiFrameImageStorage, generate_uid()
    file.update({"Modality": "US", "PatientName": "DOE^JANE", "FrameTime": 20} | tags)
    if rle:
        file.compress(RLELossless)
    file.save_as(path, enforce_file_format=True)
    return path
