"""DICOM in each encoding, against dcmtk's encoders and the standard's formulas."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import examples, uid
from pydicom.encaps import encapsulate
from recordings import FRAMES, save_dicom
from support import save_video

from sonoloop import InputError
from sonoloop.files.cine import bundled_loop, open_cine

TINTED = (FRAMES[..., None] * [1, 0.8, 0.5]).astype(np.uint8)
LUMA = np.array([Image.fromarray(frame).convert("L") for frame in TINTED])
YBR = np.array([Image.fromarray(frame).convert("YCbCr") for frame in TINTED])
SOURCES = {
    "grey": (FRAMES, "MONOCHROME2", 8, FRAMES),
    "deep": (np.rint(FRAMES * (4095 / 255)).astype(np.uint16), "MONOCHROME2", 12, FRAMES),
    "deepest": (FRAMES.astype(np.uint16) * 257, "MONOCHROME2", 16, FRAMES),
    "rgb": (TINTED, "RGB", 8, LUMA),
    "ybr": (YBR, "YBR_FULL", 8, LUMA),
}
needs_dcmtk = pytest.mark.skipif(not shutil.which("dcmconv"), reason="dcmtk is not installed")


def error(path, truth=FRAMES):
    return abs(np.array(list(open_cine(path).frames()), float) - truth).mean()


def converted(tmp_path, source, command):
    save_dicom(tmp_path / "plain.dcm", *SOURCES[source][:3])
    subprocess.run([*command.split(), tmp_path / "plain.dcm", tmp_path / "a.dcm"], check=True)
    return tmp_path / "a.dcm"


def edited(path, syntax=None, **tags):
    file = pydicom.dcmread(path)
    file.update(tags)
    if syntax:
        file.file_meta.TransferSyntaxUID = syntax
    file.save_as(path)
    return path


@needs_dcmtk
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "command",
    ["dcmconv +td", "dcmconv +tb", "dcmconv +ti", "dcmconv -F +ti", "dcmcrle", "dcmcjpeg +e1",
     "dcmcjpeg +el +sv 4 +fs 1", "dcmcjpeg +el +sv 6", "dcmcjpls +il", "dcmcjpls +in"],
)  # fmt: skip
def test_lossless_encodings_give_the_pixels(tmp_path, source, command):
    path = converted(tmp_path, source, command)
    assert error(path, SOURCES[source][3]) <= (0.3 if source == "ybr" else 0)
    assert not open_cine(path).lossy


@needs_dcmtk
@pytest.mark.parametrize(
    ("source", "command"),
    [("rgb", "dcmcjpeg +eb"), ("rgb", "dcmcjpeg +eb +cr"), ("rgb", "dcmcjpeg +ee"),
     ("deep", "dcmcjpeg +ee"), ("grey", "dcmcjpls +en")],
)  # fmt: skip
def test_lossy_encodings_come_close_and_say_so(tmp_path, source, command):
    path = converted(tmp_path, source, command)
    if source == "rgb":
        edited(path, PlanarConfiguration=1)  # which means nothing for JPEG
    assert error(path, SOURCES[source][3]) < 2
    assert open_cine(path).lossy


@needs_dcmtk
@pytest.mark.parametrize("command", ["dcmconv +td", "dcmcjpeg +e1", "dcmcjpls"])
def test_a_cut_off_encoding_is_called_truncated(tmp_path, command):
    path = converted(tmp_path, "grey", command)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="truncated"):
        error(path)


@needs_dcmtk
def test_jpeg_ls_that_ffmpeg_cannot_decode_is_never_black(tmp_path):
    path = converted(tmp_path, "rgb", "dcmcjpls +is")
    if pydicom.pixels.get_decoder(uid.JPEGLSLossless).is_available:
        assert error(path, LUMA) == 0
    else:
        with pytest.raises(InputError, match="pyjpegls"):
            error(path)


@pytest.mark.parametrize(
    ("name", "codec", "syntax"),
    [("a.mp4", "libx264", uid.MPEG4HP41), ("a.h264", "libx264", uid.MPEG4HP41),
     ("a.m2v", "mpeg2video", uid.MPEG2MPML)],
)  # fmt: skip
def test_video_in_dicom(tmp_path, name, codec, syntax):
    stream = save_video(tmp_path / name, FRAMES, codec, "yuv420p").read_bytes()
    path = save_dicom(tmp_path / "a.dcm", TINTED, "RGB")
    edited(path, syntax, PixelData=encapsulate([stream], 3))
    assert error(path) < 2
    assert (open_cine(path).rate, open_cine(path).lossy) == (50, True)


def test_uncompressed_422(tmp_path):
    pairs = YBR.reshape(-1, 2, 3)
    packed = np.column_stack([pairs[:, 0, 0], pairs[:, 1, 0], pairs[:, 0, 1], pairs[:, 0, 2]])
    path = save_dicom(tmp_path / "a.dcm", YBR, "YBR_FULL")
    edited(path, PhotometricInterpretation="YBR_FULL_422", PixelData=packed.tobytes())
    assert error(path, YBR[..., 0]) == 0


@pytest.mark.parametrize(("pixels", "label"), [(TINTED, "YBR_FULL"), (YBR, "RGB")])
def test_the_pixels_overrule_a_wrong_colour_label(tmp_path, pixels, label):
    assert error(save_dicom(tmp_path / "a.dcm", pixels, label), LUMA) < 0.3


def test_a_display_window_is_applied_after_rescaling(tmp_path):
    stored = FRAMES.astype(np.int16) * 2 - 300
    tags = {"RescaleSlope": 2, "RescaleIntercept": 700, "WindowCenter": [610.5, 9]}
    assert error(save_dicom(tmp_path / "a.dcm", stored, bits=16, WindowWidth=1021, **tags)) == 0
    assert error(save_dicom(tmp_path / "b.dcm", FRAMES.astype(np.uint16) * 4, bits=16)) < 0.3


@pytest.mark.parametrize(
    ("bits", "table"),
    [(8, np.arange(256, dtype="u1")), (8, np.arange(256, dtype="<u2")),
     (8, np.arange(256, dtype=">u2")), (16, np.arange(256, dtype="<u2") * 257),
     (16, (np.arange(256) * 256 + np.arange(256) * 91 % 256).astype("<u2")),
     (16, (np.arange(256) * 256 + np.arange(256) * 91 % 256).astype(">u2"))],
)  # fmt: skip
def test_palettes_of_any_width_and_byte_order(tmp_path, bits, table):
    path = save_dicom(tmp_path / "a.dcm", FRAMES, "PALETTE COLOR")
    file = pydicom.dcmread(path)
    for colour in ("Red", "Green", "Blue"):
        file.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, bits])
        file.add_new(f"{colour}PaletteColorLookupTableData", "OW", table.tobytes())
    file.save_as(path)
    assert error(path) == 0


def region(box, form=1, content=1, step=0.05):
    item = pydicom.Dataset()
    for corner, value in zip(("MinY0", "MaxY1", "MinX0", "MaxX1"), box, strict=True):
        setattr(item, f"RegionLocation{corner}", value)
    item.RegionSpatialFormat, item.RegionDataType = form, content
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = 3
    item.PhysicalDeltaX, item.PhysicalDeltaY = 2 * step, step
    return item


def test_stated_regions_and_times(tmp_path):
    items = [
        region((110, 159, 0, 199), form=3, content=3),
        region((20, 60, 110, 150), content=2),
        region((5, 100, 100, 199), step=0.02),
        region((5, 100, 0, 99)),
    ]
    intervals = [0, 20, 20, 20, 60, 20, 20, 20]
    tags = {"SequenceOfUltrasoundRegions": items, "FrameTimeVector": intervals}
    cine = open_cine(save_dicom(tmp_path / "a.dcm", **tags))
    assert [found.box for found in cine.regions] == [(5, 100, 0, 99), (5, 100, 100, 199)]
    assert (cine.strips, cine.aspect) == (((110, 159, 0, 199),), 2)
    assert cine.pixel_size == pytest.approx((5e-4, 1e-3))
    assert cine.times == pytest.approx(np.cumsum(intervals) / 1e3)
    assert cine.rate == pytest.approx(50)


def test_a_rescaled_picture_loses_its_calibration_and_a_cropped_one_keeps_it():
    assert bundled_loop() == examples.get_path("ybr_color")
    assert open_cine(bundled_loop()).pixel_size is None
    (stated,) = open_cine(examples.get_path("palette_color")).regions
    assert (stated.box, stated.origin) == ((60, 349, 120, 799), (96, 460))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [({"SOPClassUID": "1.2.840.113543.6.6.1.3.10002"}, "private 4D class"),
     ({"SOPClassUID": uid.EnhancedUSVolumeStorage}, "slices"),
     ({"FrameTime": None, "SpacingBetweenSlices": 0.7}, "slices")],
)  # fmt: skip
def test_volumes_are_named_and_not_played(tmp_path, tags, cause):
    with pytest.raises(InputError, match=cause):
        open_cine(save_dicom(tmp_path / "a.dcm", **tags))


def test_a_folder_of_slices_is_not_played(tmp_path):
    for number, frame in enumerate(FRAMES):
        save_dicom(tmp_path / f"IM{number}", frame, ImagePositionPatient=[0, 0, 0])
    assert error(tmp_path) == 0
    for number, frame in enumerate(FRAMES):
        save_dicom(tmp_path / f"IM{number}", frame, ImagePositionPatient=[0, 0, number])
    with pytest.raises(InputError, match="slices"):
        open_cine(tmp_path)
