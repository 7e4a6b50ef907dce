"""What a scanner and its agent agree on before an exam: the probe, the clock and the picture."""

from dataclasses import replace
from math import ceil
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs

from sonoloop.acoustics.beamforming import Receiver
from sonoloop.acoustics.field import Field
from sonoloop.acoustics.geometry import Geometry, Linear, Sector
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.errors import InputError
from sonoloop.settings import checked

PHASED_PITCH = 0.75  # wavelengths: a flat array with a finer pitch is steered, and scans a sector
USUAL_ANGLE = 40.0  # degrees to each side, as in an apical view
FOCUS_SHARE = 0.6  # of the way from the first row to the last
LEAST_F_NUMBER = 2.0  # of a focused transmit; a sharper focus is short
LINE_PITCH = 0.43  # of the beam's width, wavelength x f-number: a little finer than Nyquist's half
MOST_ROWS, MOST_LINES = 2048, 512
USUAL_ROWS, USUAL_LINES = 512, 256  # at most, where no shape is given
MOST_DEPTH_SAMPLES = 8192  # of a beamformed line

Side = Annotated[int, Meta(ge=4)]
Millimetres = Annotated[float, Meta(ge=0, le=1000)]
Degrees = Annotated[float, Meta(gt=-90, lt=90)]
Offset = Annotated[float, Meta(ge=-500, le=500)]


class Setup(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The arguments of `TransmitAgent` that shape the beams, and which it describes."""

    probe: Probe
    sampling: Sampling
    shape: tuple[Side, Side] | None = None
    depths: tuple[Millimetres, Millimetres] | None = None
    angles: tuple[Degrees, Degrees] | None = None
    across: tuple[Offset, Offset] | None = None
    focus: Annotated[float, Meta(gt=0, le=1000)] | None = None
    group: Annotated[int, Meta(ge=1, le=64)] = 4
    harmonic: bool = False
    taper: Annotated[float, Meta(ge=0, le=1)] = 0.9

    def __post_init__(self) -> None:
        self.probe.check()
        self.sampling.check()
        for name in ("depths", "angles", "across"):
            if (pair := getattr(self, name)) and pair[0] >= pair[1]:
                raise ValueError(f"{name} must go from less to more, not {pair}")
        if self.across and (self.angles or self.probe.convex):
            raise ValueError("across is for parallel lines: not with angles, or a convex probe")
        near, far = self.span
        start, end = self.sampling.times[[0, -1]] * self.probe.speed / 2
        if near >= far or far > end or near < start - self._aperture:
            raise ValueError(
                f"the channel data reach from {1e3 * start:.1f} to {1e3 * end:.1f} mm, "
                f"which does not hold depths of {1e3 * near:.1f} to {1e3 * far:.1f} mm"
            )
        rows, lines = self.field.shape
        if rows > MOST_ROWS or lines > MOST_LINES or rows * self.looks > MOST_DEPTH_SAMPLES:
            raise ValueError(
                f"the picture is past the limit of {MOST_ROWS} rows, {MOST_LINES} lines "
                f"and a depth of {MOST_DEPTH_SAMPLES // 2} wavelengths"
            )
        if self.group > lines:
            raise ValueError(f"a group of {self.group} does not fit into {lines} lines")

    @property
    def _aperture(self) -> float:
        return self.probe.elements * self.probe.pitch

    @property
    def span(self) -> tuple[float, float]:
        """`depths` in metres. By default, what the record holds of every element's echo."""
        if self.depths:
            return self.depths[0] / 1e3, self.depths[1] / 1e3
        start, end = self.sampling.times[[0, -1]] * self.probe.speed / 2
        far = end - min(self._aperture / 3, (end - start) / 8)
        return max(float(start), min(4 * self.probe.wavelength, far / 4)), float(far)

    @property
    def focal_depth(self) -> float:
        """In metres."""
        near, far = self.span
        return self.focus / 1e3 if self.focus else near + FOCUS_SHARE * (far - near)

    @property
    def phased(self) -> bool:
        """Whether every line starts in the middle of the array, and is steered from there."""
        fine = self.probe.pitch < PHASED_PITCH * self.probe.wavelength
        return not (self.probe.convex or self.across) and (fine or self.angles is not None)

    @property
    def widest_aperture(self) -> float:
        """Of a focused transmit, in metres. Elements wider than a wavelength cannot steer far."""
        coarseness = self.probe.pitch / self.probe.wavelength
        return min(self._aperture, self.focal_depth / max(LEAST_F_NUMBER, coarseness))

    @property
    def layout(self) -> Geometry:
        probe, (near, far) = self.probe, (1e3 * depth for depth in self.span)
        if probe.convex:
            radius, edges = 1e3 * probe.radius, self.angles or np.degrees(probe.normals[[0, -1]])
            return Sector(0, -radius, radius + near, radius + far, *map(float, edges))
        if self.phased:
            return Sector(0, 0, near, far, *(self.angles or (-USUAL_ANGLE, USUAL_ANGLE)))
        left, right = map(float, self.across or 1e3 * probe.positions[[0, -1]])
        return Linear(left, right, near, far)

    @property
    def field(self) -> Field:
        """By default a row is a wavelength deep, and the lines just resolve the beam."""
        if self.shape:
            return Field(self.layout, self.shape)
        near, far = self.span
        rows = min(max(round((far - near) / self.probe.wavelength), 32), USUAL_ROWS)
        field = Field(self.layout, (rows, USUAL_LINES))
        lines = round(USUAL_LINES * self.fineness_needed(field))
        return replace(field, shape=(rows, min(max(lines, 16, self.group), USUAL_LINES)))

    @property
    def row_depths(self) -> np.ndarray:
        """In metres from the probe's face."""
        return np.linspace(*self.span, (self.shape or self.field.shape)[0])

    def fineness_needed(self, field: Field) -> float:
        """How many times finer than the lines of `field` the beams must be sampled."""
        beam = self.probe.wavelength * self.focal_depth / self.widest_aperture
        return float(field.line_spacing(field.row_at(self.focal_depth))) / (LINE_PITCH * beam)

    @property
    def looks(self) -> int:
        """The beamformed samples that are averaged in a row: enough to miss no echo."""
        spacing = self.probe.wavelength / 2 * Probe.bandwidth / self.probe.bandwidth
        return max(ceil(self.field.row_spacing / spacing - 0.1), 1)

    def receiver(self, device: str = "cpu") -> Receiver:
        """A phased array listens with all its elements, and others with those that face a pixel."""
        probe = self.probe
        if self.phased:
            gains = 1 - self.taper * (2 * probe.positions / self._aperture) ** 2
            return Receiver(probe, self.sampling, gains=gains, device=device)
        f_number = max(probe.pitch / probe.wavelength, 1.0)
        return Receiver(probe, self.sampling, f_number, self.taper, device=device)


def setup_of(**settings: Any) -> Setup:
    """The checked `Setup`, or an error that names the setting."""
    for name, kind in (("probe", Probe), ("sampling", Sampling)):
        if not isinstance(settings.get(name), kind):
            raise InputError(f"{name} must be a sonoloop.{kind.__name__}")
    setup = checked(Setup, settings)
    near, far = setup.span  # the defaults are filled in, so that no frame has to work them out
    return structs.replace(
        setup, shape=setup.field.shape, depths=setup.depths or (1e3 * near, 1e3 * far)
    )
