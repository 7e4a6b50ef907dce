"""Stored networks: safetensors, with the kind and the constructor's settings as metadata."""

import json
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from sonoloop.errors import InputError

FORMAT = 1
SHIPPED = Path(__file__).parent.parent / "weights"


def resolve_device(name: str | torch.device) -> torch.device:
    """The device called `name`, if this machine has it."""
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {str(name)!r} is not available here") from error


def read_header(path: Path) -> dict[str, Any]:
    """The format, kind and settings of the model stored in `path`."""
    try:
        with safe_open(path, "pt") as file:
            header: dict[str, Any] = json.loads(file.metadata()["sonoloop"])
    except (SafetensorError, KeyError, TypeError, OSError) as error:
        raise InputError(f"{path} is missing, or is not a sonoloop model") from error
    if header["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer sonoloop")
    return header


class Stored(nn.Module):
    """A network that can be saved and rebuilt. `settings` are its constructor's arguments."""

    kind: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def dumps(self) -> bytes:
        """The file's content. Weights are rounded to float16; float64 statistics are kept."""
        header = {"format": FORMAT, "kind": self.kind, "settings": self.settings}
        tensors = {
            name: (value.half() if value.dtype == torch.float32 else value).cpu().contiguous()
            for name, value in self.state_dict().items()
        }
        return save(tensors, {"sonoloop": json.dumps(header)})

    @classmethod
    def load(cls, source: str | Path | None = None, device: str | torch.device = "cpu") -> Self:
        """Reads a file, or the shipped model of this kind, ready for inference."""
        path = SHIPPED / f"{cls.kind}.safetensors" if source is None else Path(source)
        header = read_header(path)
        if header["kind"] != cls.kind:
            raise InputError(f"{path} holds a {header['kind']} model, not a {cls.kind} one")
        with torch.random.fork_rng([]):  # building draws numbers, and the caller's stream is theirs
            network = cls(**header["settings"])
        with safe_open(path, "pt") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(f"{path}: its weights do not fit a {cls.kind} model") from error
        return network.place(device).eval().requires_grad_(False)

    @classmethod
    def for_training(cls, start: str | None) -> Self:
        """A new network, or one to fine-tune: the file `start`, or the shipped "default"."""
        if start is None:
            return cls()
        return cls.load(None if start == "default" else start).requires_grad_(True)

    def place(self, device: str | torch.device) -> Self:
        """Moves to `device`, in the memory layout that convolves fastest."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        return self.to(resolve_device(device))

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device
