"""`sonoloop train`: one command for each kind of model. Each module adds its own to `app`."""

from sonoloop.cli.train import fovea, haze, lines, regions, ventricle
from sonoloop.cli.train.common import app

__all__ = ["app", "fovea", "haze", "lines", "regions", "ventricle"]
