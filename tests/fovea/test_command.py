import gzip
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import cli

from sonoloop import InputError
from sonoloop.files import labelled
from sonoloop.fovea.pictures import own_digit


def bars(count, seed):
    """12x12 pictures of an upright or a level bar."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 60, (count, 12, 12)).astype(np.uint8), np.arange(count) % 2
    for image, label in zip(images, labels, strict=True):
        (image if label else image.T)[rng.integers(3, 7) :][:3] += 180
    return images, labels


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + np.array(array.shape, ">u4").tobytes()
        + array.astype("u1").tobytes()
    )


SETS = {"train": bars(120, 0), "t10k": bars(40, 1)}
IDX = {
    f"{split}-{kind}-ubyte": idx(array)
    for split, pair in SETS.items()
    for kind, array in zip(("images-idx3", "labels-idx1"), pair, strict=True)
}


def save_set(form, root):
    root.mkdir()
    if form == "npz":
        (x, y), (u, v) = SETS.values()
        np.savez(root / "set.npz", x_train=x / 255, y_train=y, x_test=u / 255, y_test=v)
        return root / "set.npz"
    if form == "idx":
        for name, content in IDX.items():
            (root / f"{name}.gz").write_bytes(gzip.compress(content))
        return root
    for split, pair in zip(("train", "test"), SETS.values(), strict=True):
        for number, (image, label) in enumerate(zip(*pair, strict=True)):
            (folder := root / split / ["$up^$", "<level>"][label]).mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(image).save(folder / f"{number}.png")
    return root


@pytest.mark.parametrize(
    ("form", "model"), [("idx", "gaussian"), ("npz", "cnn"), ("folders", "learned")]
)
def test_each_model_fits_each_kind_of_set(tmp_path, form, model):
    pytest.importorskip("torch")
    source = save_set(form, tmp_path / "set")
    trained = cli(
        "train",
        "fovea",
        source,
        "--model",
        model,
        "--steps",
        25,
        "--batch-size",
        96,
        "--out",
        tmp_path,
        "--json",
    )
    arguments = "--model", trained.json["model"], "--out", tmp_path, "--json"
    figures = cli("fovea", source, *arguments, "--figures", 5).json
    assert figures["accuracy"] > 0.85
    assert figures["compression"] < 1
    page = (tmp_path / "report.html").read_text()
    assert all(f"Figure {n}" in page for n in (3, 5, 6))
    Image.fromarray(SETS["t10k"][0][1]).save(tmp_path / "one.png")
    assert cli("fovea", tmp_path / "one.png", *arguments, "--overwrite").json["label"] in (
        "1",
        "<level>",
    )
    assert "<level>" not in (tmp_path / "report.html").read_text()


def pen():
    image = Image.new("RGB", (900, 700), (235, 230, 215))
    ImageDraw.Draw(image).line([(500, 200), (720, 210), (590, 600)], (20, 30, 140), 5)
    return image


SEVEN = own_digit(4)
PICTURES = {
    "dark.png": lambda: Image.fromarray(SEVEN),
    "light.bmp": lambda: Image.fromarray(255 - SEVEN).resize((40, 40)),
    "clear.png": lambda: Image.fromarray(np.dstack([0 * SEVEN] * 3 + [255 - SEVEN])),
    "deep.png": lambda: Image.fromarray(SEVEN.astype(np.uint16) * 257),
    "shaded.jpg": lambda: Image.fromarray(
        ((40 + 0.8 * SEVEN) * np.linspace(0.55, 1, 160)).astype("u1")
    ),
    "pen.jpg": pen,
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_digit_is_read_as_people_save_it(tmp_path, name):
    PICTURES[name]().save(tmp_path / name)
    assert cli("fovea", tmp_path / name, "--out", tmp_path, "--json").json["label"] == "7"


def test_no_argument_reads_its_own_digit_and_bad_files_are_refused(tmp_path):
    assert cli("fovea", "--out", tmp_path / "a", "--json").json["label"] == "3"
    Image.new("L", (30, 30), 200).save(tmp_path / "blank.png")
    assert cli("fovea", tmp_path / "blank.png", "--out", tmp_path / "b").refused("blank")
    assert cli("fovea", tmp_path, "--out", tmp_path / "b").refused("no idx files")
    assert cli("fovea", save_set("folders", tmp_path / "set"), "--out", tmp_path / "b").refused(
        "no class"
    )


def test_mnist_is_fetched_checked_and_cached(tmp_path, monkeypatch):
    mirror = save_set("idx", tmp_path / "mirror")
    monkeypatch.setattr(labelled, "MNIST", {k: sha256(v).hexdigest() for k, v in IDX.items()})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=mirror)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SONOLOOP_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
        folder = labelled.fetch_mnist()
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == IDX
        (mirror / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"tampered"))
        assert labelled.fetch_mnist() == folder
        (folder / "t10k-labels-idx1-ubyte").write_bytes(b"damaged")
        with pytest.raises(InputError, match="checksum"):
            labelled.fetch_mnist()
        server.shutdown()


@pytest.mark.parametrize(
    ("options", "accuracy", "compression"),
    [
        (["--policy", "iglb", "--threshold", 0.01], 0.863, 0.939),
        (["--policy", "pre-processed", "--threshold", 0.01], 0.850, 0.939),
        (["--policy", "generic", "--threshold", 0], 0.895, -0.309),
    ],
)
def test_the_gaussian_reproduces_the_reference(data, tmp_path, options, accuracy, compression):
    arguments = "--model", "gaussian", "--limit", 1000, "--out", tmp_path, "--json"
    figures = cli("fovea", data / "mnist", *arguments, *options).json
    assert (figures["accuracy"], figures["compression"]) == pytest.approx(
        (accuracy, compression), abs=0.005
    )


@pytest.mark.parametrize("name", ["K", "W", "noise", "disc"])
def test_what_is_no_digit_is_none_of_these(tmp_path, name, rng):
    image = Image.new("L", (120, 120), 255)
    if name == "noise":
        image = Image.fromarray(rng.integers(256, size=(120, 120), dtype=np.uint8))
    elif name == "disc":
        ImageDraw.Draw(image).ellipse((20, 25, 100, 95), 40)
    else:
        ImageDraw.Draw(image).text((60, 60), name, 0, anchor="mm", font_size=90)
    image.save(tmp_path / "a.png")
    figures = cli("fovea", tmp_path / "a.png", "--out", tmp_path, "--json").json
    assert figures["label"] == "none of these"
    page = (tmp_path / "report.html").read_text()
    assert all(f"After fixation {n + 1}," in page for n in range(len(figures["fixations"])))


def test_fine_tuning_with_extra_images_adds_the_answer_to_a_model_that_lacked_it(tmp_path):
    pytest.importorskip("torch")
    from sonoloop.fovea.agent import load_model
    from sonoloop.fovea.training.networks import Perceptron

    (old := tmp_path / "old.safetensors").write_bytes(Perceptron((12, 12), "01", 0, 16, 1).dumps())
    np.savez(tmp_path / "extra.npz", images=255 - bars(4, 2)[0], labels=["gap"] * 4)
    command = "train", "fovea", save_set("npz", tmp_path / "set"), "--from", old, "--steps", 2
    more = "--extra", tmp_path / "extra.npz", "--out", tmp_path, "--json"
    assert load_model(cli(*command, *more).json["model"]).classes == ["0", "1", "none of these"]


def test_the_default_reads_mnist_from_a_twenty_fifth_as_many_coefficients_as_pixels(data, tmp_path):
    figures = cli("fovea", data / "mnist", "--out", tmp_path, "--json").json
    assert figures["accuracy"] >= 0.99
    assert figures["compression"] >= 0.96
    assert figures["declined"] <= 0.005
