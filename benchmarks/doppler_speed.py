"""The particle filter beside `particles`, and the beamformer beside PyMUST and ultraspy."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pymust
from common import data, median_ms, peer, show
from ultraspy.beamformers.das import DelayAndSum
from ultraspy.scan import GridScan

from sonoloop.acoustics.beamforming import Beamformer, demodulate, first_arrival
from sonoloop.doppler.episode import episode, score
from sonoloop.doppler.model import HeartModel
from sonoloop.doppler.scenario import Scenario
from sonoloop.doppler.sequence import DEPTH_GATES, Sequence
from sonoloop.files.doppler import read_channels
from sonoloop.inference import particles

rng = np.random.default_rng(0)
heart = HeartModel(Sequence())
gains = (10 ** (np.arange(-16, 46, 2) / 10)).astype(np.float32)
TABLE = heart.stabilise(heart.table[6, :, 30, None] * gains[:, None])  # (angle, amplitude, receive)
SEEN = TABLE[122, 10] + rng.standard_normal((300, 61), np.float32)
WAVE = np.sin(np.arange(300) / 5)


class Walk:
    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=count)

    def transition(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return 0.9 * states + 0.5 * rng.standard_normal(len(states))

    def log_likelihood(self, states: np.ndarray, y: float) -> np.ndarray:
        return (y - states) ** 2 * (-0.5 / 0.6**2)


class Steering:
    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform([-25, -16], [25, 44], (count, 2))

    def transition(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return states + np.array([0.6, 0.3]) * rng.standard_normal(states.shape)

    def log_likelihood(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        angle = ((x[:, 0] + 30) * 4).astype(int).clip(0, 240)
        error = TABLE[angle, ((x[:, 1] + 16) / 2).astype(int).clip(0, 30)] - y
        return -0.5 * np.einsum("na,na->n", error, error)


def filter_all(model: Walk | Steering, observations: np.ndarray) -> None:
    cloud = particles.start(model, 2000, rng)
    for y in observations:
        cloud = particles.predict(model, particles.update(model, cloud, y), rng)


def filters() -> None:
    scalar = median_ms(lambda: filter_all(Walk(), WAVE)) / len(WAVE)
    show(
        "our filter, ms",
        scalar=scalar,
        steering=median_ms(lambda: filter_all(Steering(), SEEN)) / len(SEEN),
    )
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "model.npz"), table=TABLE, seen=SEEN, wave=WAVE)
        show("particles, ms", **peer("particles", ["particles==0.4"], path))


def steps() -> None:
    deep = Sequence(gates=DEPTH_GATES)
    for label, sequence, options in (
        ("one gate", Sequence(), {}),
        ("20,000 particles", Sequence(), {"particles": 20_000}),
        ("16 gates, from channel data", deep, {"channels": True}),
    ):
        figures = score(episode(Scenario(steps=30), sequence, "balanced", [0], **options))
        show(label, ms_per_step=figures["ms_per_step"], ms_processing=figures["ms_processing"])


def beamformers() -> None:
    disk = read_channels(data() / "rf/PWI_disk.mat")
    probe, sampling = disk.probe, disk.sampling
    iq = demodulate(disk.rf, sampling, probe.frequency, disk.bandwidth)
    axes = np.linspace(-0.0125, 0.0125, 251), np.linspace(0.01, 0.035, 251)
    x, z = np.meshgrid(*axes)

    start = perf_counter()
    beamform = Beamformer(probe, sampling, x, z, first_arrival(probe, disk.delays, x, z), 1)
    show("ours", setup_s=perf_counter() - start, ms=median_ms(lambda: beamform(iq)))
    ours = beamform(iq)

    def likeness(theirs: np.ndarray) -> float:
        return float(abs(np.vdot(ours, theirs)) / np.linalg.norm(ours) / np.linalg.norm(theirs))

    param = pymust.utils.Param()
    param.update(fs=sampling.rate, fc=probe.frequency, pitch=probe.pitch, c=probe.speed, fnumber=1)
    param.update(
        t0=np.array([sampling.start]), Nelements=128, TXdelay=np.zeros((1, 128)), width=2.62e-4
    )
    start = perf_counter()
    matrix = pymust.dasmtx(iq, x, z, param).tocsr()
    setup, columns = perf_counter() - start, np.ascontiguousarray(iq.reshape(-1, 32, order="F"))
    theirs = (matrix @ columns).reshape(*x.shape, 32, order="F")
    show(
        "PyMUST",
        setup_s=setup,
        ms=median_ms(lambda: matrix @ columns, 3),
        correlation=likeness(theirs),
    )

    das, elements = DelayAndSum(is_iq=True, on_gpu=False), np.zeros((3, 1, 128))
    elements[0, 0] = probe.positions
    setups = {"emitted_probe": elements, "received_probe": elements, "transmissions_idx": [0]}
    setups |= dict.fromkeys(["delays", "emitted_thetas", "received_thetas"], np.zeros((1, 128)))
    setups |= {"sampling_freq": sampling.rate, "central_freq": probe.frequency, "f_number": 1.0}
    for name, value in (setups | {"sound_speed": probe.speed, "t0": sampling.start}).items():
        das.update_setup(name, value)
    das.update_option("fix_t0", False)
    scan, packet = GridScan(*axes, on_gpu=False), np.ascontiguousarray(iq.T[:, None])
    start = perf_counter()
    theirs = das.beamform_packet(packet, scan).swapaxes(0, 1)
    setup, ms = perf_counter() - start, median_ms(lambda: das.beamform_packet(packet, scan), 1)
    show("ultraspy", setup_s=setup - ms / 1e3, ms=ms, correlation=likeness(theirs))


filters()
steps()
beamformers()
