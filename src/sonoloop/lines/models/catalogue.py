"""The shipped line models, by name or by the path of their weights."""

from pathlib import Path

from sonoloop.errors import InputError, lookup, require_torch
from sonoloop.lines.models import LineModel
from sonoloop.networks.storage import read_model

FRAME_MODELS = ("neural", "kalman", "diffusion", "interpolate", "hold")
VOLUME_MODELS = ("volume", "interpolate", "hold")
MODEL_NAMES = tuple(dict.fromkeys(FRAME_MODELS + VOLUME_MODELS))


def names_weights(source: str | Path) -> bool:
    """Whether `source` is the path of a model file, and not a model's name."""
    return str(source) not in MODEL_NAMES and bool(Path(source).suffix or Path(source).is_file())


def load_model(
    source: str | Path,
    device: str = "cpu",
    shape: tuple[int, ...] = (112, 112),
    samples: int | None = None,
) -> LineModel:
    """A shipped model by name, or one that `sonoloop train` wrote, by its path. It runs no code.

    `shape` says whether it is for frames or for volumes. `samples` is for a diffusion model.
    """
    path = Path(source) if names_weights(source) else None
    name = read_model(path).kind if path else str(source)
    lookup("model", name, dict.fromkeys(FRAME_MODELS if len(shape) == 2 else VOLUME_MODELS))
    if samples is not None and name != "diffusion":
        raise InputError("samples needs the diffusion model")
    match name:  # each imports only what it needs, so that the first frame comes soon
        case "neural":
            from sonoloop.lines.models.neural import NeuralModel

            return NeuralModel(path, device)
        case "kalman":
            from sonoloop.lines.models.kalman import KalmanModel

            return KalmanModel(path, device)
        case "diffusion":
            require_torch("the diffusion model")
            from sonoloop.lines.models.diffusion import USUAL_SAMPLES, DiffusionModel

            return DiffusionModel(path, samples=samples or USUAL_SAMPLES, device=device)
        case "volume":
            from sonoloop.lines.models.volume import VolumeModel

            return VolumeModel(device)
        case "interpolate":
            from sonoloop.lines.models.interpolation import Interpolation

            return Interpolation()
        case _:
            from sonoloop.lines.models.hold import Hold

            return Hold()
