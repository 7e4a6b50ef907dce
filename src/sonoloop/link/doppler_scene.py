"""What the live page shows of the Doppler agent."""

import numpy as np

from sonoloop.doppler.agent import HeartBelief
from sonoloop.doppler.sequence import Sequence
from sonoloop.link.scenes import Scene, Snapshot, latency_plot
from sonoloop.report.doppler.steering import BEAM, FETUS, MOTHER, caption, fan_of, point
from sonoloop.report.frames import Frames
from sonoloop.report.player import Layer, Marks, Panel, Player
from sonoloop.report.plots import Plot, Series
from sonoloop.report.region import edge_of

POWER_DB = 12  # above the noise, at the top of the colour scale: a faint heart adds about 1
LISTENED, HEART, VESSELS = "Beam listened to", "Fetal heart (inferred)", "Vessels (one-way flow)"


class DopplerScene(Scene):
    """Each beam's power, where the heart and the vessels are believed to be, and both rates."""

    step = "step"

    def __init__(self, sequence: Sequence) -> None:
        self._fan = fan_of(sequence)
        shape = len(sequence.gates), len(sequence.angles)
        self.streams = {"power": Frames.live(shape, 0, POWER_DB)}
        power = Layer(self.streams["power"], self._fan, None, "heat", "dB over the noise", False)
        marks = [
            Marks("Gates", [edge_of(self._fan)], "line", "grey"),
            Marks(LISTENED, [], "line", BEAM),
            Marks(HEART, [], "rings", FETUS),
            Marks(VESSELS, [], "crosses", MOTHER),
        ]
        panel = Panel("Doppler power (measured)", power, marks, millimetres=1.0, zero_row=0)
        self.player = Player([panel])
        rates = [Series("fetus", [], colour=FETUS), Series("mother", [], colour=MOTHER)]
        angles = [Series("heart", [], colour=FETUS), Series("beam", [], style="dots", colour=BEAM)]
        self.plots = [
            Plot("Heart rate (bpm); a gap is a withheld reading", rates, y_range=(50, 210)),
            Plot("Angle (degrees)", angles),
            latency_plot(),
        ]

    def snapshot(self, belief: HeartBelief, seconds: float, power: np.ndarray) -> Snapshot:
        """`power` (gate, angle) is in units of the noise."""
        fetal, maternal, found = belief.reading, belief.maternal.bpm, belief.found
        values = {"fetus": fetal.bpm, "mother": maternal, "beam": belief.receive}
        values |= {"heart": belief.angle if found else None, "ms": 1e3 * seconds}
        points = {
            LISTENED: [[0, 0], point(belief.receive, self._fan.far / 1e3)],
            HEART: [point(belief.angle, belief.depth)] if found else [],
            VESSELS: [point(v.angle, v.depth) for v in belief.vessels if v.confirmed],
        }
        text = caption(fetal.bpm, fetal.reason, maternal)
        text += f"; heart at {belief.angle:.1f}° and {1e3 * belief.depth:.0f} mm" if found else ""
        return Snapshot({"power": 10 * np.log10(np.maximum(power, 1e-9))}, values, points, text)
