"""The steering scenario on the real traces: how often the rate is right, and how often wrong.

Name any of `policies`, `hearts` and `ward` to run only those. `ward` runs over the socket.
"""

import sys
from contextlib import closing
from dataclasses import replace
from threading import Thread

import numpy as np
from common import data, show

from sonoloop import DopplerAgent
from sonoloop.doppler.episode import UNSCORED, episode, score
from sonoloop.doppler.listening import FETAL_SECONDS
from sonoloop.doppler.scanners import NarrowBand
from sonoloop.doppler.scenario import Heart, Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.link.client import Link
from sonoloop.link.doppler import DopplerSession
from sonoloop.workflows.doppler import stretches
from sonoloop.workflows.serve import serving

SEED = 2027  # no setting was chosen on it
TRACES = [
    part
    for path in sorted(data().glob("fetal/trace-*.fhr"))
    for part in stretches(path, 180, 4 / 3)
]
CURVES = {
    "balanced": (-10, -8, -7, -5, 0, 20),
    "peak": (-4, -2, 0),
    "fixed": (18, 22, 26),
    "logdet": (-8, 20),
    "mixture": (-8,),
    "power": (-8,),
    "sweep": (10,),
    "oracle": (-10,),
}
UNEVEN = ((-5e-3, 0.6, 0.08), (0.0, 1.0, 0.12), (12e-3, 0.1, -0.05))
DEEP = Sequence(gates=DEPTH_GATES)
HEARTS = {  # a scenario, a sequence, and how many of the traces to pass over
    "restless at -5 dB": (Scenario(-5, motion="restless"), Sequence(), 1),
    "noise alone": (Scenario(fetus=False), Sequence(), 2),
    "uneven walls": (Scenario(groups=UNEVEN), Sequence(), 2),
    "16 gates": (Scenario(), DEEP, 2),
    "half size, drift, slow sound": (Scenario(size=0.5, drift=0.02, speed=1494), DEEP, 4),
    "twice the size, drift, fast sound": (Scenario(size=2, drift=0.02, speed=1586), DEEP, 4),
}
SCANNER = Sequence(angles=tuple(range(-30, 31, 2)), gates=DEPTH_GATES[1::2], gate_width=3e-3)
WARD = {  # a scenario's settings, and the pulses in a step
    "plain": ({}, 1500),
    "12 dB of depth gain": ({"gain": 12}, 1500),
    "256 pulses": ({}, 256),
    "breathing at 4 mm/s": ({"breathing": 0.004}, 1500),
    "mother": ({"mother": 6}, 1500),
    "mother alone": ({"mother": 6, "fetus": False}, 1500),
}


def report(label: str, scenario: Scenario, sequence: Sequence, policy: str, stride: int) -> None:
    runs = (episode(scenario, sequence, policy, [SEED, n], TRACES[n]) for n in range(0, 16, stride))
    figures = score(moment for run in runs for moment in run)
    show(label, **{name: value for name, value in figures.items() if not name.startswith("ms")})


def policies() -> None:
    for policy, snrs in CURVES.items():
        for snr in snrs:
            report(f"{policy} at {snr} dB", Scenario(snr), Sequence(), policy, 1)


def hearts() -> None:
    for label, (scenario, sequence, stride) in HEARTS.items():
        report(label, scenario, sequence, "balanced", stride)


def over_the_wire(link: Link, heart: Heart, rng: np.random.Generator) -> list[tuple[float, float]]:
    """The errors of the fetal and the maternal rate at each scored step, NaN where withheld."""
    link.reset()
    scanner, errors = NarrowBand(heart, rng), []
    for step in range(heart.scenario.steps):
        link.perceive(scanner.receive(heart.pose(step, rng), np.radians(link.act())))
        end = (step + 1) * heart.sequence.seconds
        fetal = heart.pulse.bpm(end - FETAL_SECONDS, end) * heart.scenario.fetus
        maternal = heart.artery.pulse.bpm(end - FETAL_SECONDS, end) if heart.artery else 0
        read = np.array([link.action["bpm"], link.action["maternal_bpm"]], float)
        errors += [tuple(abs(read - [fetal, maternal]))] * (end > UNSCORED)
    return errors


def ward() -> None:
    for label, (settings, pulses) in WARD.items():
        sequence, errors = replace(SCANNER, pulses=pulses), []
        scenario = Scenario(0, round(120 / sequence.seconds), motion="restless", **settings)
        with serving(DopplerSession(DopplerAgent(sequence)), port=0) as server:
            (thread := Thread(target=server.serve, daemon=True)).start()
            with closing(Link(port=server.address[1])) as link:
                for n in range(0, 16, 3):
                    rng = np.random.default_rng([SEED, n])
                    errors += over_the_wire(link, Heart(scenario, sequence, TRACES[n], rng), rng)
            server.stop()
            thread.join()
        right, wrong = np.mean(np.less_equal(errors, 5), 0), np.mean(np.greater(errors, 10), 0)
        show(label, right=right[0], wrong=wrong[0], mother_right=right[1], mother_wrong=wrong[1])


if __name__ == "__main__":
    for part in (policies, hearts, ward):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
