"""The transmit agent and its simulator against PyMUST, and real captures against total focusing.

These are the tests' comparisons, with probes and scenes of full size. It takes a few minutes.
"""

import sys

from common import HERE, data, show

from sonoloop.acoustics.probe import Probe

sys.path.append(str(HERE.parent / "tests"))
from channels import comparisons

PHASED, CONVEX = Probe(64, 0.3e-3, 2.72e6), Probe(76, 0.508e-3, 3.57e6, radius=0.04957)
WAVES = "mixed", "focused", "wide"


def lines() -> None:
    cases = {kind: (kind, 110, 400) for kind in ("focused", "diverging", "plane")}
    cases |= {"focused, 4 lines": ("focused", 110, 400, 4)}
    cases |= {"focused, 4 lines, past the focus": ("focused", 110, 400, 4, True)}
    for name, probe in (("phased", PHASED), ("convex", CONVEX)):
        for case, arguments in cases.items():
            values, envelope = comparisons.lines_beside_pymust(probe, *arguments)
            show(f"{name}, {case}", values=values, envelope=envelope)


def simulator() -> None:
    ratios = comparisons.simulator_beside_pymust(PHASED, (45, 85), 9, 25, 2500, seeds=2)
    show("the simulator over PyMUST", **ratios)


def phantom() -> None:
    for name, cyst in (("empty", 0.0), ("-18 dB", 0.125)):
        ours, full = comparisons.phantom_loop(
            PHASED, (25, 75), (88, 112), 12000, 7, 16, WAVES, cyst
        )
        for waves, (wavelengths, gcnr) in ours.items():
            show(f"{name} cyst, {waves}", worst_pin=wavelengths, gcnr=gcnr, full_scan=full)


def captures() -> None:
    for name in comparisons.CAPTURES:
        for waves in WAVES:
            budget, errors = comparisons.capture_loop(data(), name, waves)
            show(f"{name}, {waves}", budget=budget, worst_target=max(errors))


for part in (lines, simulator, phantom, captures):
    if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
        part()
