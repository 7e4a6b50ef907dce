"""Figures against PyMUST and total focusing. Tests run them small, and the benchmark large."""

import numpy as np
import pymust
from channels import phantoms
from channels.phantoms import PyMUSTScanner, half_width, locate, pixels_of

from sonoloop.acoustics.beamforming import first_arrival
from sonoloop.acoustics.compression import log_compress
from sonoloop.acoustics.wavefronts import Wavefront
from sonoloop.loop import run
from sonoloop.transmits.agent import TransmitAgent
from sonoloop.transmits.scanners import MatrixScanner
from sonoloop.transmits.simulator import SimulatedScanner

# Roughly where each capture's targets are, in millimetres. The notch's second is the back wall.
CAPTURES = {"pins": ((31, 54), [(-9.5, 43), (10.5, 38)]), "notch": ((8, 52), [(5, 20), (0, 40)])}


def lines_beside_pymust(probe, kind, depth, scatterers, group=1, past_focus=False):
    """The correlation of our lines with PyMUST's, each from the RF of one transmit of `kind`.

    The first is of the complex values, whose phases must agree too, and the second of envelopes.
    PyMUST times a transmit by its first arrival, which holds down to the focus. For lines that go
    `past_focus` it is set to use its virtual source.
    """
    sampling, rng = phantoms.sampling_to(depth, probe), np.random.default_rng(0)
    beams = {"depths": (depth / 5, depth), "group": group, "taper": 0}
    beams["focus"] = None if past_focus else depth
    agent = TransmitAgent(probe, sampling, (64, 2 * probe.elements), 3, model="hold", **beams)
    front_end, catalogue = agent.front_end, agent.catalogue
    profiles, receiver = front_end.profiles, front_end.receiver
    scanner = PyMUSTScanner(probe, sampling, *phantoms.speckle_in(profiles.field, scatterers, rng))
    number = 2 * probe.elements // 3 if kind == "focused" else catalogue.compounds[3][0]
    delays, gains = catalogue.delays[number], catalogue.gains[number]
    if kind == "plane":
        delays = Wavefront(0, 0, 0, 0.15, 0, 0).delays(probe)
        delays -= delays.min()
    if kind == "focused":
        lines, arrival = profiles.focused.lines[number], profiles.focused.arrival[number]
    else:
        lines = np.s_[::4]
        arrival = first_arrival(probe, delays, profiles.x[lines], profiles.z[lines])
    x, z, rf = profiles.x[lines], profiles.z[lines], scanner.fire(delays, gains)
    iq = front_end.iq(rf[..., None], np.array([number]))[0]
    ours = receiver.each(iq, x, z, arrival[None])[0].ravel("F")

    param = phantoms.must_param(probe, fnumber=receiver.f_number, TXdelay=delays[None])
    param.useVirtualSource = past_focus
    their_iq = pymust.rf2iq(rf, param)
    x, z = x.astype(float), phantoms.must_z(probe, z.astype(float))
    theirs = pymust.dasmtx(their_iq, x, z, param) @ their_iq.ravel("F")
    coherence = np.vdot(ours, theirs).real / np.linalg.norm(ours) / np.linalg.norm(theirs)
    return float(coherence), float(np.corrcoef(abs(ours), abs(theirs))[0, 1])


def _conventional(agent, scanner):
    """Complex lines (line, sample), from an agent with a transmit for each."""
    everything = agent.full_scan()
    iq = agent.front_end.iq(scanner(everything), everything.numbers)[0]
    pixels = agent.front_end.profiles.focused.pixels(everything.numbers)
    return agent.front_end.receiver.each(iq, *pixels)[0][:, 0]


def _speckle_size(lines):
    """The widths at half height of the intensity's autocovariance: across, and in depth."""
    intensity = abs(lines) ** 2
    trend = np.polynomial.Polynomial.fit(at := np.arange(lines.shape[1]), intensity.mean(0), 2)
    intensity = intensity / trend(at) - 1
    widths = []
    for rows in (intensity.T, intensity):
        lags = np.array([np.mean(rows[:, n:] * rows[:, : -n or None]) for n in range(12)])
        widths.append(half_width(np.r_[lags[:0:-1], lags]))
    return np.array(widths)


def simulator_beside_pymust(probe, depths, angle, lines, scatterers, seeds=1):
    """The simulator's figures over PyMUST's: beam widths at two depths, and speckle's two sizes."""
    rows = round((depths[1] - depths[0]) / (250 * probe.wavelength))
    beams = {"depths": depths, "angles": (-angle, angle), "group": 1, "focus": np.mean(depths)}
    simulator = SimulatedScanner([np.ones((rows, lines))], probe, **beams)
    medium, sampling = simulator.medium, phantoms.sampling_to(depths[1], probe)
    ours = TransmitAgent(**simulator.settings, waves="focused", model="hold")
    theirs = TransmitAgent(
        **simulator.settings | {"sampling": sampling}, waves="focused", model="hold"
    )

    def both(cells, x, z, amplitude):
        fast = _conventional(ours, lambda t: medium.echoes(cells, t.delays, t.gains))
        return fast, _conventional(theirs, PyMUSTScanner(probe, sampling, x, z, amplitude).acquire)

    pins = np.zeros(medium.x.shape, np.complex64)
    pins[len(pins) // 2, [rows // 6, rows // 2]] = 1
    figures = {}
    pictures = both(pins, medium.x[pins > 0], medium.z[pins > 0], np.ones(2))
    for name, part in (("beam, near", np.s_[: rows // 3]), ("beam, focus", np.s_[rows // 3 :])):
        fast, slow = (half_width(abs(picture[:, part]).max(1)) for picture in pictures)
        figures[name] = fast / slow
    sizes = []
    for rng in map(np.random.default_rng, range(seeds)):
        white = rng.normal(size=(*pins.shape, 2)).view(complex)[..., 0]
        pictures = both(white, *phantoms.speckle_in(medium.field, scatterers, rng))
        sizes.append([_speckle_size(picture) for picture in pictures])
    fast, slow = np.mean(sizes, 0)
    return figures | dict(zip(["speckle, across", "speckle, depth"], fast / slow, strict=True))


def phantom_loop(probe, depths, shape, scatterers, budget, frames, waves, cyst=0.0):
    """For each of `waves`: the worst pin's error in wavelengths, and the cyst's gCNR, with PyMUST
    as the scanner. The gCNR of the full scan comes last. `cyst` is its relative amplitude."""
    sampling, rng = phantoms.sampling_to(depths[1], probe), np.random.default_rng(1)
    agents = [TransmitAgent(probe, sampling, shape, budget, depths=depths, waves=w) for w in waves]
    field = agents[0].setup.field
    x, z, amplitude = phantoms.speckle_in(field, scatterers, rng)
    pins = np.transpose(
        field.points(*np.multiply([[0.2, 0.5, 0.85], [0.3, 0.82, 0.75]], np.c_[list(shape)]))
    )
    centre = field.points(0.6 * shape[0], 0.33 * shape[1])
    radius = 0.22 * shape[1] * field.line_spacing(0.6 * shape[0])
    amplitude *= np.where(np.hypot(x - centre[0], z - centre[1]) > radius, 1, cyst)
    scene = np.r_[x, pins[:, 0]], np.r_[z, pins[:, 1]], np.r_[amplitude, [40] * 3]
    scanner, pixels = PyMUSTScanner(probe, sampling, *scene), pixels_of(agents[0])
    apart = np.hypot(pixels[0] - centre[0], pixels[1] - centre[1]) / radius

    def contrast(picture):
        return phantoms.gcnr(picture[apart < 0.8], picture[(apart > 1.1) & (apart < 1.5)])

    figures = {}
    for name, agent in zip(waves, agents, strict=True):
        *_, last = run(agent, scanner, frames)
        found = [locate(last.belief.mean, *pixels, pin, 5 * probe.wavelength) for pin in pins]
        worst = np.linalg.norm(found - pins, axis=1).max() / probe.wavelength
        figures[name] = float(worst), float(contrast(last.belief.mean))
    return figures, float(contrast(agent.full_picture(scanner.acquire(agent.full_scan()))))


def capture_loop(data, name, waves, frames=12):
    """Each target's distance from where total focusing puts it, in wavelengths, after `frames` of
    a quarter of the transmits: of the capture's, or of a full sweep's if that has fewer."""
    rf, probe, sampling = phantoms.read_capture(data, name)
    scanner, (depths, targets) = MatrixScanner(rf, probe, sampling), CAPTURES[name]
    sweep = TransmitAgent(**scanner.settings, depths=depths, waves="focused").full_scan()
    budget = min(probe.elements, len(sweep.numbers)) // 4
    agent = TransmitAgent(**scanner.settings, depths=depths, budget=budget, waves=waves)
    *_, last = run(agent, scanner, frames)
    errors, reach = [], 3 * probe.wavelength
    for near in np.array(targets) / 1e3:
        x, z = np.meshgrid(*(at + np.linspace(-reach, reach, 25) for at in near))
        envelope = phantoms.total_focusing(rf, probe, sampling, x, z)
        true = locate(log_compress((envelope / envelope.max()) ** 2), x, z, near, reach)
        found = locate(last.belief.mean, *pixels_of(agent), true, 3 * reach)
        errors.append(float(np.linalg.norm(found - true) / probe.wavelength))
    return budget, errors
