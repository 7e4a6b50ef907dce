"""A plain install of the wheel, and the manual's examples."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

import sonoloop
from sonoloop.files.cine import bundled_loop

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        ROOT / "tests/released/examples.md",
    )
    if "```python" in page.read_text("utf-8")
]


@pytest.fixture
def plain(tmp_path, monkeypatch):
    """The `bin` folder of an environment that holds the wheel and no extra."""
    if not os.environ.get("SONOLOOP_PLAIN"):
        pytest.skip("SONOLOOP_PLAIN does not name a plain install")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return Path(os.environ["SONOLOOP_PLAIN"], "bin")


def figures(plain, *arguments):
    return json.loads(subprocess.check_output([plain / "sonoloop", *arguments, "--json"]))


def test_a_plain_install_is_small_and_has_no_pytorch(plain):
    files = [path for path in plain.parent.glob("lib/**/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 1e9
    assert 0 < sum(path.stat().st_size for path in files if path.suffix == ".safetensors") < 25e6
    assert subprocess.run([plain / "python", "-c", "import torch"], capture_output=True).returncode


def test_a_plain_install_scans_reviews_and_studies(plain):
    scanned = figures(plain, "scan", "--show", "sample", "--dehaze", "--export", "dicom")
    assert scanned["reviewed"]["psnr"] > scanned["psnr"] > 30
    assert figures(plain, "review", "sonoloop-scan/run.h5")["frames"] == 30
    Path("s.toml").write_text(f"files = '{bundled_loop()}'\nmodels = 'kalman'\nframes = 5")
    assert figures(plain, "study", "s.toml")["failed"] == 0


@pytest.mark.parametrize(
    "command",
    [
        "dehaze",
        "fovea",
        "fovea --model gaussian",
        "doppler --steps 20",
        "doppler --scanner channels --steps 16",
    ],
)
def test_a_plain_install_runs_the_other_applications(plain, command):
    assert Path(figures(plain, *command.split())["out"], "report.html").exists()


def test_a_plain_install_serves_and_emulates(plain):
    command = [plain / "sonoloop", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = server.stderr.readline().rpartition(":")[2].strip()
            assert figures(plain, "emulate", "--port", port)["psnr"] > 30
        finally:
            server.terminate()


@pytest.mark.parametrize(
    "command",
    [
        "scan --model diffusion",
        "scan --task ventricle",
        "scan --device cuda",
        "train neural .",
        "train fovea .",
    ],
)
def test_a_plain_install_says_in_one_line_what_needs_pytorch(plain, command):
    result = subprocess.run([plain / "sonoloop", *command.split()], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"error: .* needs PyTorch: .*\[torch\].*\n", result.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run_and_print(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert capsys.readouterr().out


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/gallery/*.py")), ids=lambda x: x.stem)
def test_the_gallerys_examples_draw_their_pictures(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert Path(f"{script.stem}.png").stat().st_size > 10_000
    assert (ROOT / f"docs/gallery/{script.stem}.png").exists()
    assert script.name in (ROOT / "docs/gallery.md").read_text("utf-8")


def test_every_public_name_has_a_docstring_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for name in sonoloop.__all__:
        assert getattr(sonoloop, name).__doc__, name
        assert re.search(rf"^::: sonoloop\S*\.{name}$", reference, re.MULTILINE), name
