"""Cognitive ultrasound: keep a belief about the anatomy, and measure what teaches most."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sonoloop.acoustics.compression import compress as compress
    from sonoloop.acoustics.probe import Probe as Probe
    from sonoloop.acoustics.probe import Sampling as Sampling
    from sonoloop.doppler.agent import DopplerAgent as DopplerAgent
    from sonoloop.doppler.rate import heart_rate as heart_rate
    from sonoloop.errors import InputError as InputError
    from sonoloop.errors import TurnError as TurnError
    from sonoloop.files.runs import load_run as load_run
    from sonoloop.fovea.agent import FovealAgent as FovealAgent
    from sonoloop.fovea.sensor import FovealScanner as FovealScanner
    from sonoloop.haze.bmode import Dehazer as Dehazer
    from sonoloop.haze.bmode import dehaze as dehaze
    from sonoloop.haze.bmode import split_haze as split_haze
    from sonoloop.haze.metrics import cnr as cnr
    from sonoloop.haze.metrics import gcnr as gcnr
    from sonoloop.haze.metrics import ks as ks
    from sonoloop.haze.metrics import speckle_width as speckle_width
    from sonoloop.haze.rf import dehaze_rf as dehaze_rf
    from sonoloop.lines.agent import LineAgent as LineAgent
    from sonoloop.lines.belief import Forecast as Forecast
    from sonoloop.lines.belief import LineBelief as LineBelief
    from sonoloop.lines.evaluation.replay import Replay as Replay
    from sonoloop.lines.models.diffusion import DiffusionModel as DiffusionModel
    from sonoloop.lines.review import review as review
    from sonoloop.loop import Agent as Agent
    from sonoloop.loop import Belief as Belief
    from sonoloop.loop import Scanner as Scanner
    from sonoloop.loop import Step as Step
    from sonoloop.loop import run as run
    from sonoloop.transmits.agent import TransmitAgent as TransmitAgent
    from sonoloop.transmits.catalogue import Transmits as Transmits
    from sonoloop.transmits.scanners import MatrixScanner as MatrixScanner
    from sonoloop.transmits.scanners import SweepScanner as SweepScanner
    from sonoloop.transmits.simulator import SimulatedScanner as SimulatedScanner
    from sonoloop.workflows.inspect import Inspection as Inspection
    from sonoloop.workflows.inspect import inspect as inspect
    from sonoloop.workflows.scan import scan as scan
    from sonoloop.workflows.study import study as study

__version__ = "0.2.0"

# Names load on first use, so that the command line starts at once.
_MODULES = {
    "acoustics.compression": ["compress"],
    "doppler.agent": ["DopplerAgent"],
    "doppler.rate": ["heart_rate"],
    "errors": ["InputError", "TurnError"],
    "files.runs": ["load_run"],
    "fovea.agent": ["FovealAgent"],
    "fovea.sensor": ["FovealScanner"],
    "haze.bmode": ["Dehazer", "dehaze", "split_haze"],
    "haze.metrics": ["cnr", "gcnr", "ks", "speckle_width"],
    "haze.rf": ["dehaze_rf"],
    "lines.agent": ["LineAgent"],
    "lines.belief": ["Forecast", "LineBelief"],
    "lines.models.diffusion": ["DiffusionModel"],
    "lines.evaluation.replay": ["Replay"],
    "lines.review": ["review"],
    "workflows.inspect": ["Inspection", "inspect"],
    "workflows.scan": ["scan"],
    "workflows.study": ["study"],
    "acoustics.probe": ["Probe", "Sampling"],
    "transmits.agent": ["TransmitAgent"],
    "transmits.catalogue": ["Transmits"],
    "transmits.scanners": ["MatrixScanner", "SweepScanner"],
    "transmits.simulator": ["SimulatedScanner"],
    "loop": ["Agent", "Belief", "Scanner", "Step", "run"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sonoloop' has no attribute {name!r}")
    return getattr(import_module(f"sonoloop.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
