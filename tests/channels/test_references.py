"""The transmit agent and its simulator, against PyMUST and total focusing."""

import numpy as np
import pytest
from channels import comparisons
from channels.phantoms import CONVEX, LINEAR, PHASED, PyMUSTScanner, locate, pixels_of, sampling_to

from sonoloop.transmits.agent import TransmitAgent


@pytest.mark.parametrize("probe", [PHASED, CONVEX])
@pytest.mark.parametrize("kind", ["focused", "diverging", "plane"])
def test_lines_are_pymusts(probe, kind):
    assert min(comparisons.lines_beside_pymust(probe, kind, 40, 300)) > 0.99


@pytest.mark.parametrize("probe", [PHASED, CONVEX])
@pytest.mark.parametrize("past_focus", [False, True])
def test_a_group_of_lines_has_pymusts_envelope(probe, past_focus):
    assert comparisons.lines_beside_pymust(probe, "focused", 40, 400, 4, past_focus)[1] > 0.99


def test_the_simulator_has_pymusts_beam_and_speckle():
    ratios = comparisons.simulator_beside_pymust(PHASED, (20, 50), 18, 25, 1500)
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.1)


def test_a_closed_loop_on_pymust_finds_the_pins_and_the_cyst():
    waves = "mixed", "focused"
    ours, full = comparisons.phantom_loop(PHASED, (15, 50), (64, 40), 2500, 3, 16, waves)
    for wavelengths, gcnr in ours.values():
        assert wavelengths < 1 and gcnr == pytest.approx(full, abs=0.05) and full > 0.9


@pytest.mark.parametrize("probe", [PHASED, CONVEX, LINEAR])
@pytest.mark.parametrize("line", [16, 18.5, 19])
def test_a_pin_is_not_pulled_to_the_beams_axis_nor_moved_beyond_the_focus(probe, line):
    sampling = sampling_to(45, probe)
    agent = TransmitAgent(probe, sampling, (160, 36), depths=(12, 45), focus=22, model="hold")
    pins = np.transpose(agent.setup.field.points([48, 140], line))
    scanner = PyMUSTScanner(probe, sampling, *pins.T, np.ones(2))
    which = np.array([12, 16, 20])  # three groups that tile lines 12 to 23
    (part,), _ = agent.front_end(scanner.acquire(agent.catalogue.transmits(which)), [], which)
    power, (x, z) = part.power.reshape(12, -1).T, (a[:, 12:24] for a in pixels_of(agent))
    for pin in pins:
        found = locate(3 + np.log10(power + 1e-9) / 6, x, z, pin, 0.004)
        assert abs(agent.setup.field.line_at(*found) - line) < 0.45
        assert abs(found[1] - pin[1]) < 0.3 * probe.wavelength


@pytest.mark.parametrize("waves", ["mixed", "focused"])
@pytest.mark.parametrize("name", comparisons.CAPTURES)
def test_real_targets_are_where_total_focusing_puts_them(data, name, waves):
    assert max(comparisons.capture_loop(data, name, waves)[1]) < 1
