"""The transmit agent and its simulator against PyMUST, and real captures against total focusing.

These are the tests' comparisons, with probes and scenes of full size. It takes about a minute.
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
    """The cyst is 18 dB darker than its surroundings, since an empty one has a gCNR of 1."""
    ours, full = comparisons.phantom_loop(PHASED, (25, 55), (56, 80), 4500, 5, 16, WAVES, 0.125)
    for waves, (wavelengths, gcnr) in ours.items():
        show(f"phantom, {waves}", worst_pin=wavelengths, gcnr=gcnr, full_scan=full)


def captures() -> None:
    for name in comparisons.CAPTURES:
        for waves in WAVES:
            budget, errors = comparisons.capture_loop(data(), name, waves)
            show(f"{name}, {waves}", budget=budget, worst_target=max(errors))


for part in (lines, simulator, phantom, captures):
    if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
        part()
