"""The loop on channel data, and the beamformer beside PyMUST and ultraspy.

python benchmarks/channels_speed.py [loop] [peers] [disk] [--device cuda]
"""

import argparse
import os
from pathlib import Path
from time import perf_counter

import numpy as np
from common import median_ms

from sonoloop.acoustics.beamforming import Beamformer, first_arrival
from sonoloop.acoustics.probe import Probe, Sampling
from sonoloop.acoustics.simulation import complex_noise
from sonoloop.files.formats.must import read_must
from sonoloop.networks.threads import one_blas_thread
from sonoloop.transmits.agent import TransmitAgent
from sonoloop.transmits.simulator import SimulatedScanner

PROBE, SAMPLING = Probe(64, 0.3e-3, 2.72e6), Sampling(5.44e6, 0.0, 1024)
SHAPE, DEPTHS = (512, 128), (5, 135)


def milliseconds(work, repeats: int) -> float:
    return round(median_ms(work, repeats), 2)


def loop(device: str, model: str | None = None) -> None:
    """From 7 transmits of 64 elements by 1,024 IQ samples to the next 7."""
    rng = np.random.default_rng(0)
    scene = np.kron(rng.random((16, 8)), np.ones((32, 16)))
    for waves in ("focused", "mixed", "wide"):
        # The noise is heavy, so that the mixed agent weighs every choice and then focuses.
        scanner = SimulatedScanner([scene] * 35, PROBE, depths=DEPTHS, snr=20)
        start = perf_counter()
        choice = {"waves": waves, "model": model, "device": device}
        agent = TransmitAgent(PROBE, SAMPLING, SHAPE, 7, depths=DEPTHS, **choice)
        setup, transmits, times, wide = perf_counter() - start, agent.act(), [], []
        while (echoes := scanner.acquire(transmits)) is not None:
            padded = np.zeros((7, 64, 1024), np.complex64).T  # as a scanner's buffer lies
            padded[: len(echoes)] = echoes[:1024]
            wide.append(7 - transmits.kinds.count("focused"))
            start = perf_counter()
            agent.perceive(padded)
            transmits = agent.act()
            times.append(1e3 * (perf_counter() - start))
        median, slow = np.percentile(times[5:], [50, 95])
        with one_blas_thread():  # as in the agent
            front = milliseconds(lambda: agent.front_end(padded, *agent._asked), 9)  # noqa: B023
        print(
            f"{device}, waves={waves} ({np.mean(wide[5:]):.1f} wide): {median:.2f} ms, 95% within "
            f"{slow:.2f}; {front} of it before the filter; set-up {setup:.2f} s"
        )


def pymust_matrix(probe, sampling, delays, f_number, iq, x, z):
    import pymust

    param = pymust.utils.Param()
    param.update(fs=sampling.rate, fc=probe.frequency, pitch=probe.pitch, c=probe.speed)
    param.update(t0=np.array([sampling.start]), Nelements=probe.elements, fnumber=f_number)
    param.update(TXdelay=delays[None], width=0.85 * probe.pitch)
    return pymust.dasmtx(iq, x.astype(float), z.astype(float), param).tocsr()


def ultraspy_beamformer(probe, sampling, delays, f_number):
    from ultraspy.beamformers.das import DelayAndSum

    das, elements = DelayAndSum(is_iq=True, on_gpu=False), np.zeros((3, 1, probe.elements))
    elements[0, 0] = probe.positions
    setups = {"emitted_probe": elements, "received_probe": elements, "transmissions_idx": [0]}
    setups |= dict.fromkeys(["emitted_thetas", "received_thetas"], np.zeros((1, probe.elements)))
    setups |= {
        "sampling_freq": sampling.rate,
        "central_freq": probe.frequency,
        "t0": sampling.start,
    }
    setups |= {"f_number": f_number, "sound_speed": probe.speed, "delays": delays[None]}
    for name, value in setups.items():
        das.update_setup(name, value)
    das.update_option("fix_t0", False)
    return das


def likeness(a: np.ndarray, b: np.ndarray) -> float:
    return round(float(abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)), 4)


def peers() -> None:
    """One frame, as 28 focused lines and as one diverging wave onto the whole picture."""
    from ultraspy.scan import PolarScan

    agent = TransmitAgent(PROBE, SAMPLING, SHAPE, 7, depths=DEPTHS, taper=0, model="hold")
    profiles, receiver = agent.front_end.profiles, agent.front_end.receiver
    echoes = complex_noise((7, 64, 1024), np.random.default_rng(0)).T
    focused, wave = np.arange(7) * 18 + 6, agent.catalogue.compounds[1]
    radii, angles = profiles.field.depth(np.arange(512)), np.radians(np.linspace(-40, 40, 128))
    for name, numbers, lines in (
        ("7 focused transmits, 4 lines each", focused, profiles.focused.lines[focused]),
        ("1 diverging wave, 128 lines", wave, np.arange(128)[None]),
    ):
        x, z, delays = profiles.x[lines], profiles.z[lines], agent.catalogue.delays[numbers]
        iq = echoes[..., : len(numbers)]
        arrival = np.float32([first_arrival(PROBE, *a) for a in zip(delays, x, z, strict=True)])
        ours = receiver.each(iq, x, z, arrival)[0]
        print(f"{name}: ours {milliseconds(lambda: receiver.each(iq, x, z, arrival), 31)} ms")  # noqa: B023

        start = perf_counter()
        shots = list(zip(delays, np.moveaxis(iq, 2, 0), x, z, strict=True))
        matrices = [pymust_matrix(PROBE, SAMPLING, d, 0, one, *at) for d, one, *at in shots]
        setup, columns = perf_counter() - start, [one.ravel("F") for _, one, *_ in shots]

        def by_pymust(matrices=matrices, columns=columns):
            return [matrix @ column for matrix, column in zip(matrices, columns, strict=True)]

        theirs = np.array([one.reshape(x.shape[1:], order="F") for one in by_pymust()])
        ms = milliseconds(by_pymust, 9)
        print(f"  PyMUST {ms} ms, after {setup:.2f} s of set-up; {likeness(ours, theirs)}")

        jobs = [
            (
                ultraspy_beamformer(PROBE, SAMPLING, d, 1e-3),
                np.ascontiguousarray(one.T[None]),
                PolarScan(radii, angles[own], on_gpu=False),
            )
            for (d, one, *_), own in zip(shots, lines, strict=True)
        ]

        def by_ultraspy(jobs=jobs):
            return np.array([das.beamform(one, scan) for das, one, scan in jobs])

        theirs = by_ultraspy()
        theirs = theirs if theirs.shape == ours.shape else theirs.mT
        print(f"  ultraspy {milliseconds(by_ultraspy, 3)} ms; {likeness(ours, theirs)}")


def disk(device: str) -> None:
    """A real Doppler ensemble: 32 plane waves of 128 elements onto 251 by 251 pixels."""
    data = read_must(Path(os.environ["SONOLOOP_DATA"], "rf/PWI_disk.mat"))
    probe, sampling, iq = data.probe, data.sampling, np.ascontiguousarray(data.ensemble())
    x, z = np.meshgrid(np.linspace(-0.0125, 0.0125, 251), np.linspace(0.01, 0.035, 251))
    ours = Beamformer(probe, sampling, x, z, first_arrival(probe, data.delays[0], x, z), 1, device)
    print(f"disk, {device}: ours {milliseconds(lambda: ours(iq), 9)} ms")
    if device == "cpu":
        start = perf_counter()
        matrix = pymust_matrix(probe, sampling, data.delays[0], 1, iq, x, z)
        setup, columns = perf_counter() - start, np.ascontiguousarray(iq.reshape(-1, 32, order="F"))
        alike = likeness(ours(iq), (matrix @ columns).reshape(*x.shape, 32, order="F"))
        ms = milliseconds(lambda: matrix @ columns, 3)
        print(f"  PyMUST {ms} ms, after {setup:.2f} s of set-up; {alike}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["loop", "peers", "disk"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model")
    given = parser.parse_args()
    if "loop" in given.parts:
        loop(given.device, given.model)
    if "peers" in given.parts:
        peers()
    if "disk" in given.parts:
        disk(given.device)
