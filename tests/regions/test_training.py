import numpy as np
import pytest
from support import FAN, cli, screen

from sonoloop.acoustics.geometry import Sector, describe, inside
from sonoloop.files.collection import Recording
from sonoloop.networks.runtime import load_network

torch = pytest.importorskip("torch")


def test_a_made_up_screen_is_labelled_as_its_geometry_says(rng):
    from sonoloop.training.screens.chance import Chance
    from sonoloop.training.screens.ink import bundled_fonts
    from sonoloop.training.screens.render import screens
    from sonoloop.training.screens.stock import make_stock

    torch.manual_seed(0)
    cpu = torch.device("cpu")
    stock = make_stock([Recording(screen(), FAN)], bundled_fonts(), 8, cpu, rng)
    batch, checked = screens(stock, Chance(16, cpu), 1), 0
    for number, label in enumerate(batch.inside[:, 0].numpy() > 0.5):
        at = type(batch.layout)(*(float(field[number]) for field in batch.layout))
        if at.linear or not label.any() or min(at.fold_row, at.fold_column) < 256:
            continue
        edges = np.degrees(at.middle + at.span * np.array([-0.5, 0.5]))
        fan = inside(Sector(at.x - 0.5, at.y - 0.5, at.near, at.far, *edges, at.aspect), (256, 256))
        rows, columns = np.indices(fan.shape) + 0.5
        fan &= (at.top <= rows) & (rows <= min(at.bottom, at.rows))
        fan &= (at.left <= columns) & (columns <= min(at.right, at.columns))
        assert (fan != label).sum() <= 0.005 * fan.sum()
        checked += 1
    assert checked > 4


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("kind", ["regions", "text"])
def test_training_writes_a_model_whose_graph_agrees_with_it(kind, device, tmp_path):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    from sonoloop.workflows.train.regions import KINDS

    for name in "ab":
        np.save(tmp_path / f"{name}.npy", screen(frames=2))
    options = ["--screens", 1, "--steps", 1, "--from", "default", "--device", device, "--json"]
    options += ["--known", f"{tmp_path}@{describe(FAN)}", *["--text"] * (kind == "text")]
    result = cli("train", "regions", tmp_path, "--out", tmp_path / "out", *options).json
    network = load_network(kind, result["model"], lambda: KINDS[kind][0])
    frames = np.pad(screen(frames=4), [(0, 0), (0, 96), (0, 56)])[None]
    if kind == "text":
        name, inputs = "look", {"pictures": frames[:, :1]}
    else:
        frames = frames.astype(np.float32)
        name, inputs = "forward", {"frames": frames, "shown": np.ones_like(frames[:, :1])}
    ours, theirs = network.function(name)(**inputs), network.module.numpy_function(name)(**inputs)
    for output in theirs:
        assert np.allclose(ours[output], theirs[output], atol=0.01)
