"""The report of a power and colour Doppler map."""

from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter

from sonoloop.acoustics.compression import decibels
from sonoloop.doppler.maps import DopplerMap
from sonoloop.report.frames import Frames
from sonoloop.report.page import Section, write_page
from sonoloop.report.player import Layer, Overlay, Panel, Player

ECHO_DB, POWER_DB = 40, 30  # from white to black
FLOW_DB = 20  # below the strongest flow, down to which velocity is drawn


def write_map(path: Path, result: DopplerMap) -> None:
    """Draws the echoes, the power of what moves, and its velocity."""

    def relative(power: np.ndarray) -> np.ndarray:
        return decibels(power / (power.max() + 1e-30))

    echo = Layer(Frames.of([relative(result.echo)], -ECHO_DB, 0), unit="dB")
    power = Layer(Frames.of([relative(result.power)], -POWER_DB, 0), scale="heat", unit="dB")
    speeds = Frames.of([result.velocity], -result.nyquist, result.nyquist, exact=True)
    strong = Frames.of([relative(uniform_filter(result.power, 5).clip(0)) > -FLOW_DB])
    velocity = Layer(speeds, scale="flow", unit="m/s towards the probe")
    flow = Overlay("Velocity", velocity, "scale", where=strong)
    width, height = np.diff(result.x)[0], np.diff(result.z)[0]
    panels = [
        Panel(label, picture, overlays, "", width / height, 1e3 * height, -result.z[0] / height)
        for label, picture, overlays in (
            ("B-mode", echo, []),
            ("Power Doppler", power, []),
            ("Colour Doppler", Layer(echo.frames), [flow]),
        )
    ]
    text = "Velocity is drawn where the Doppler power is strong. Beyond the limit it aliases."
    terms = {
        "power Doppler": "The strength of the echoes that move.",
        "velocity limit": "The fastest motion that this pulse rate can measure. Faster motion "
        "seems to go the other way.",
    }
    limit = {"velocity limit": f"{result.nyquist:.2f} m/s"}
    write_page(path, "Doppler map", limit, [Section("Maps", text, "", Player(panels), terms=terms)])
