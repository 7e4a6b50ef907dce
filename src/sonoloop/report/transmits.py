"""The section of a scan's report that shows how the acoustic time was spent."""

from collections.abc import Sequence

import numpy as np

from sonoloop.report.page import Section
from sonoloop.report.plots import Plot, Series
from sonoloop.transmits.agent import TransmitAgent

TERMS = {
    "Focused transmit": "A strong, narrow beam. A few neighbouring lines are formed from it.",
    "Wide wave": "A diverging or plane wave. It lights every line, but weakly, so the waves of a "
    "frame are summed. In such a frame every line counts as measured, each with its noise.",
    "Noise floor": "The brightness of the electronic noise in a focused line, or in the sum of the "
    "most wide waves. Echoes below it are hidden, and 0 dB is white.",
}


def transmit_section(agent: TransmitAgent, wide: Sequence[int], notes: Sequence[str]) -> Section:
    """`wide` is the number of wide waves in each frame, and `agent` is as the last one left it."""
    counts = [
        Series("focused", agent.budget - np.array(wide), style="marked", colour="green"),
        Series("wide", wide, style="marked", colour="blue"),
    ]
    depths = 1e3 * agent.setup.row_depths
    black = np.full(len(depths), -agent.display.dynamic_range)
    floors = [
        Series(kind, floor, colour="green" if kind == "focused" else "blue")
        for kind, floor in agent.noise_floors().items()
    ]
    plots = [
        Plot("Transmits in each frame", counts, y_range=(0, agent.budget)),
        Plot(
            "Noise floor (dB, lower is better)",
            [*floors, Series("black", black, style="dashed", colour="grey")],
            "Depth (mm)",
            depths,
            tied=False,
        ),
    ]
    text = (
        f"Each frame took {agent.budget} transmits, where the full scan takes "
        f"{len(agent.full_scan().numbers)}. The depth gain makes up for "
        f"{agent.display.attenuation:.2f} dB a centimetre and megahertz."
    )
    return Section("Transmits", "\n\n".join([text, *notes]), plots=plots, terms=TERMS)
