"""Labelled sets of small grey images: idx files, .npz, or a folder for each class."""

import gzip
import os
import re
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen
from zipfile import ZipFile

import numpy as np
from PIL import Image

from sonoloop.errors import InputError
from sonoloop.files.arrays import extremes
from sonoloop.files.atomic import write_bytes
from sonoloop.files.blame import blaming
from sonoloop.files.collection import list_stills
from sonoloop.files.formats.stills import read_picture
from sonoloop.files.pixels import check_bytes, grey, to_bytes, value_range

LARGEST_SIDE, RESIZED = 64, (32, 32)  # larger images, or ones of mixed sizes, are resized
MOST_CLASSES = 200
HELD_OUT = 1 / 12
MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
MNIST = {  # SHA-256 after unpacking
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
MNIST_BYTES = 50 * 2**20


class Labelled(NamedTuple):
    images: np.ndarray  # (n, row, column) uint8
    labels: np.ndarray  # (n,) indices into `classes`
    classes: list[str]

    def part(self, index: slice | np.ndarray) -> "Labelled":
        return Labelled(self.images[index], self.labels[index], self.classes)

    def hold_out(self) -> tuple["Labelled", "Labelled"]:
        """The images to train on, and the twelfth that is held out: MNIST's first 5,000."""
        data = self
        if (np.diff(self.labels) >= 0).all():  # in class order, the first twelfth is no sample
            data = self.part(np.random.default_rng(0).permutation(len(self.labels)))
        count = max(1, round(HELD_OUT * len(self.labels)))
        return data.part(slice(count, None)), data.part(slice(count))


def is_dataset(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".npz" or str(path).lower() == "mnist"


def fetch_mnist() -> Path:
    """The cached copy, downloaded if need be. SONOLOOP_MNIST_URL names another mirror."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sonoloop/mnist"
    for name, checksum in MNIST.items():
        if (folder / name).exists() and sha256(
            (folder / name).read_bytes()
        ).hexdigest() == checksum:
            continue
        url = f"{os.environ.get('SONOLOOP_MNIST_URL', MNIST_URL).rstrip('/')}/{name}.gz"
        try:
            with urlopen(url, timeout=60) as reply, gzip.open(reply) as unpacked:
                content = unpacked.read(MNIST_BYTES)
        except Exception as error:  # the network, HTTP and gzip each have errors of their own
            raise InputError(f"cannot download {url}: {error}") from error
        if sha256(content).hexdigest() != checksum:
            raise InputError(f"{url} does not match its checksum")
        write_bytes(folder / name, content)
    return folder


def read_labelled(path: Path, split: str, shape: tuple[int, int] | None = None) -> Labelled:
    """The `split`, "train" or "test"; a set that is not split serves as either.

    `mnist`, where no such folder exists, is fetched. Images are resized to `shape`, if given.
    """
    if str(path).lower() == "mnist" and not path.exists():
        path = fetch_mnist()
    if path.is_dir() and not any(path.glob("*idx3*")):
        return _folders(path / split if (path / "train").is_dir() else path, shape)
    with blaming(path, "a labelled set"):
        images, labels = _idx_pair(path, split) if path.is_dir() else _npz(path, split)
        if images.ndim == 2 and (side := round(images.shape[1] ** 0.5)) ** 2 == images.shape[1]:
            images = images.reshape(-1, side, side)
        if images.ndim == 4 and 1 in (images.shape[1], images.shape[3]):
            images = images[:, 0] if images.shape[1] == 1 else images[..., 0]
        labels = labels.argmax(1) if labels.ndim == 2 and labels.shape[1] > 1 else labels.ravel()
        if images.ndim not in (3, 4) or not len(images) or len(images) != len(labels):
            raise InputError(f"it has images {images.shape} and {len(labels)} labels")
        if images.dtype != np.uint8:
            images = to_bytes(images, *value_range(*extremes(images[None])))
        whole = labels.dtype.kind == "f" and (labels % 1 == 0).all()
        return _assemble(images, labels.astype(int) if whole else labels, shape)


def _assemble(
    images: np.ndarray | list[np.ndarray], labels: np.ndarray, shape: tuple[int, int] | None
) -> Labelled:
    classes, index = np.unique(labels, return_inverse=True)
    if len(classes) > MOST_CLASSES:
        raise InputError(f"it has {len(classes)} classes; the limit is {MOST_CLASSES}")
    sizes = {image.shape for image in (images if isinstance(images, list) else images[:1])}
    first = images[0].shape[:2]
    size = shape or (
        first if len({s[:2] for s in sizes}) == 1 and max(first) <= LARGEST_SIDE else RESIZED
    )
    if sizes != {size}:
        images = [
            np.asarray(Image.fromarray(grey(x)).resize(size[::-1], Image.Resampling.LANCZOS))
            for x in images
        ]
    return Labelled(np.asarray(images), index, [str(name) for name in classes])


def _folders(root: Path, shape: tuple[int, int] | None) -> Labelled:
    files = [file for file in list_stills([root]) if file.parent != root]
    if not files:
        raise InputError(f"{root} holds no idx files, and no folder of pictures for each class")
    images = []
    for file in files:
        with blaming(file, "a picture"):
            image = Image.fromarray(grey(read_picture(file)))
        images.append(np.asarray(image.reduce(max(1, min(image.size) // (2 * LARGEST_SIDE)))))
    return _assemble(images, np.array([file.relative_to(root).parts[0] for file in files]), shape)


def _idx_pair(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    found = []
    for kind in ("images", "labels"):
        pattern = f"({'train' if split == 'train' else 't10k|test'})-{kind}[-.]idx"
        files = {
            f.name.removesuffix(".gz"): f
            for f in folder.iterdir()
            if re.search(pattern, f.name) and f.is_file()
        }
        if len(files) != 1:
            raise InputError(f"it needs one idx file of {split} {kind}, and has {len(files)}")
        path = next(iter(files.values()))
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            if (magic := file.read(4))[:3] != b"\0\0\x08":
                raise InputError(f"{path.name} is not an idx file of bytes")
            size = np.frombuffer(file.read(4 * magic[3]), ">u4").tolist()
            check_bytes(np.prod(size, dtype=float))
            found.append(np.frombuffer(file.read(), np.uint8).reshape(size))
    return found[0], found[1]


def _npz(path: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    with ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
    with np.load(path) as arrays:
        names = {name.lower(): name for name in arrays}
        for form in (f"{{}}_{split}", f"{split}_{{}}", "{}"):
            for pair in (("x", "y"), ("images", "labels")):
                images, labels = (names.get(form.format(word)) for word in pair)
                if images and labels:
                    return arrays[images], arrays[labels]
    raise InputError(
        f"it needs x_{split} and y_{split}, or images and labels, not {', '.join(names)}"
    )
