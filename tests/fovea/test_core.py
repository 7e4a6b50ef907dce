import pickle
import subprocess
import sys

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from sonoloop import FovealAgent, FovealScanner, InputError, TurnError, run
from sonoloop.fovea.decode import score
from sonoloop.fovea.gaussian import fit_gaussian
from sonoloop.fovea.pictures import own_digit, prepare
from sonoloop.fovea.policies import POLICIES
from sonoloop.fovea.sensor import Pyramid
from sonoloop.information import objectives

DIGITS = np.stack([prepare(own_digit(seed), (28, 28), 20) for seed in range(10)])


@given(st.integers(1, 40), st.integers(1, 40))
def test_the_transform_is_pywavelets_and_inverts(rows, columns):
    pyramid = Pyramid((rows, columns))
    image = np.random.default_rng(rows).integers(256, size=(rows, columns))
    padded = np.zeros((2 * pyramid.side,) * 2)
    padded[pyramid.top :, pyramid.left :][:rows, :columns] = image
    root, *levels = pywt.wavedec2(padded, "haar", level=pyramid.levels)
    theirs = [[[root.item(), 0, 0]], *(np.stack(level, -1).reshape(-1, 3) for level in levels)]
    ours = pyramid.transform(image[None])
    np.testing.assert_allclose(ours[0], np.concatenate(theirs), atol=1e-9)
    assert np.array_equal(pyramid.inverse(ours)[0], image)


def test_a_fixation_exposes_the_cells_above_it():
    pyramid = Pyramid((28, 28))
    assert pyramid.path(7 * 16 + 8).tolist() == [
        0,
        1,
        2 + 1,
        6 + 6,
        22 + 28,
        86 + 120,
    ]
    assert pyramid.compression(342) == pytest.approx(-0.31, abs=0.005)


@given(st.integers(0, 10**6), st.integers(2, 9), st.floats(0.1, 8))
def test_the_bounds_on_information_gain_and_their_gaps(seed, n, sharpness):
    rng = np.random.default_rng(seed)
    log_q, log_r, latest = (
        special.log_softmax(sharpness * rng.normal(size=(rows, n)), 1) for rows in (1, n, 1)
    )
    q, after = np.exp(log_q), special.softmax(log_q + log_r, 1)
    low, gain, high = (
        f(log_q, log_r)
        for f in (objectives.lower_bound, objectives.log_evidence, objectives.upper_bound)
    )
    assert (low <= gain + 1e-9).all()
    assert (gain <= high + 1e-9).all()
    np.testing.assert_allclose(gain - low, stats.entropy(q, after, axis=1), atol=1e-8)
    np.testing.assert_allclose(high - gain, stats.entropy(after, q, axis=1), atol=1e-8)
    d = latest[0]
    expected = {
        "infomax": stats.entropy(after, axis=1),
        "salience": -stats.entropy(after, q, axis=1),
        "vfe": -np.log(after.diagonal()),
        "iglb": -log_r.diagonal(),
        "igub": -high,
        "ci": -high + d - after @ d,
    }
    for name, objective in objectives.OBJECTIVES.items():
        np.testing.assert_allclose(objective(log_q, log_r, latest), expected[name], atol=1e-8)


def test_the_gated_likelihood_is_scipys(rng):
    images = rng.integers(256, size=(60, 2, 2)) * (np.arange(60) % 3 > 0)[:, None, None]
    model = fit_gaussian(images, np.zeros(60), ["a"])
    x = model.pyramid.transform(images)[:, 1].astype(float) / 255
    lit = x[x.any(1)]
    expected = np.log(2 / 3) + stats.multivariate_normal(lit.mean(0), np.cov(lit.T)).logpdf(x[1])
    found = model.log_likelihood(np.array([1, 1]), x[:2])[:, 0]
    assert found.tolist() == pytest.approx([np.log(1 / 3), expected])


PAIRS = [("learned", "learned"), ("cnn", "pre-processed"), ("cnn", "infomax"), ("faulty", "vfe")]
PAIRS += [("gaussian", policy) for policy in POLICIES if policy != "learned"]


@pytest.mark.parametrize(("model", "policy"), PAIRS)
def test_unread_coefficients_change_nothing_and_no_place_is_revisited(model, policy, rng):
    agent, scanner = FovealAgent(model, policy, 0), FovealScanner(DIGITS[2])
    steps = list(run(agent, scanner, 5))
    assert len({step.action for step in steps}) == 5
    unread = ~steps[-1].belief.known.read[0]
    scanner._coefficients[unread] = rng.normal(0, 99, (unread.sum(), 3))
    agent.reset()
    for step, again in zip(steps, run(agent, scanner, 5), strict=True):
        assert step.action == again.action
        assert np.array_equal(step.belief.mean, again.belief.mean)


@pytest.mark.parametrize("model", ["learned", "gaussian"])
def test_the_agent_and_the_batch_agree_and_stop_at_the_threshold(model):
    agent, beliefs = FovealAgent(model, threshold=0.1), []
    for image in DIGITS:
        agent.reset()
        *earlier, last = (step.belief for step in run(agent, FovealScanner(image)))
        assert all(stats.entropy(belief.mean) >= 0.1 for belief in earlier)
        assert agent.model.doubt(last.known, 0) < 0.1 or len(earlier) == 23
        assert model == "learned" or stats.entropy(last.mean) < 0.1
        beliefs.append(last)
    labels = np.array([belief.mean.argmax() for belief in beliefs])
    (batch, _), _ = score(agent.model, agent.policy, DIGITS, labels, [0.1, 0.01])
    assert batch.accuracy == 1
    assert batch.compression == pytest.approx(np.mean([belief.compression for belief in beliefs]))


def test_misuse_is_named():
    agent = FovealAgent("gaussian")
    with pytest.raises(TurnError):
        agent.perceive(np.zeros((6, 3)))
    with pytest.raises(InputError, match=r"\(28, 28\)"):
        next(run(agent, FovealScanner(np.zeros((99, 99)))))
    with pytest.raises(InputError, match="look ahead"):
        list(run(FovealAgent("learned", "infomax", 0), FovealScanner(DIGITS[0])))


@pytest.mark.parametrize("model", ["learned", "cnn", "gaussian"])
def test_an_agent_pickles_and_shares_nothing_with_its_beliefs(model):
    agent, scanner = FovealAgent(model, threshold=0), FovealScanner(DIGITS[5])
    belief = agent.perceive(scanner.acquire(agent.act()))
    twin = pickle.loads(pickle.dumps(agent))
    for array in (belief.mean, *belief.known):
        array[...] = 0
    ours, theirs = (list(run(each, scanner, 3))[-1].belief.mean for each in (agent, twin))
    assert np.array_equal(ours, theirs)


def test_no_model_imports_pytorch(tmp_path):
    program = (
        "import sys; from sonoloop.workflows.fovea import recognise\n"
        "for model in 'learned', 'cnn', 'gaussian', 'faulty':\n"
        "    recognise(None, sys.argv[1], model=model, overwrite=True)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["learned", "cnn"])
def test_pytorch_computes_what_numpy_does(name, device):
    torch = pytest.importorskip("torch")
    from sonoloop.fovea.training.networks import NETWORKS

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    agent = FovealAgent(name, threshold=0, device=device)
    known = list(run(agent, FovealScanner(DIGITS[1]), 3))[-1].belief.known
    network = NETWORKS[agent.model.kind].from_file(agent.model.file)
    logits, gains = network(torch.tensor(known.values), torch.tensor(known.read).float())
    logits[:, -1] += network.settings.get("none_bias", 0)
    np.testing.assert_allclose(known.logits, logits, atol=2e-2 if device == "cuda" else 1e-4)
    if gains is not None:
        np.testing.assert_allclose(known.gains, gains, rtol=2e-2, atol=1e-6)
