"""Nothing is lost, and nothing is left lying about, whatever happens while a result is written."""

import signal

import numpy as np
import pytest
from support import beating, cli, save_video, screen, started, wait_until

from sonoloop import InputError
from sonoloop.files.atomic import results_folder

SMALL = "--geometry", "lines", "--shape", 32, 32, "--model", "hold"


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def loop(tmp_path):
    np.save(path := tmp_path / "loop.npy", beating(4, (32, 32)))
    return path


@pytest.mark.parametrize(("command", "name"), [("scan", "scan.mp4"), ("dehaze", "dehaze.mp4")])
@pytest.mark.parametrize("linked", [False, True])
def test_a_result_never_replaces_its_input(tmp_path, command, name, linked):
    path = save_video(tmp_path / name, screen(frames=3), "libx264", "yuv420p")
    before, given = path.read_bytes(), tmp_path / "link.mp4" if linked else path
    if linked:
        given.symlink_to(path)
    assert cli(command, given, "--out", tmp_path, "--overwrite").refused("its own input")
    assert path.read_bytes() == before


@pytest.mark.parametrize("listed", [True, False], ids=["today's", "0.1's"])
def test_overwriting_replaces_a_result_whole_and_leaves_the_users_files(tmp_path, loop, listed):
    out = tmp_path / "out"
    assert cli("scan", loop, *SMALL, "--export", "dicom", "--out", out).status == 0
    (out / "notes.txt").write_text("mine")
    if not listed:
        (out / "report.html").write_text("<p>A report that lists no files.")
    assert cli("scan", loop, *SMALL, "--out", out, "--overwrite").status == 0
    assert names(out) == {"scan.mp4", "report.html", "run.h5", "notes.txt"}


def test_a_result_of_another_command_goes_whole_but_not_a_file_that_the_user_put_in_its_place(
    tmp_path,
):
    with results_folder(tmp_path, False) as stage:
        (stage / "more").mkdir()
        for name in ("report.html", "a.npy", "b.npy", "more/c.npy"):
            (stage / name).write_text("first")
    (tmp_path / "b.npy").write_text("the user's own")
    with pytest.raises(InputError, match="--overwrite"), results_folder(tmp_path, False):
        pass
    with results_folder(tmp_path, True) as stage:
        (stage / "report.html").write_text("second")
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "b.npy"}


def test_a_report_cannot_name_files_outside_its_folder_for_removal(tmp_path):
    (outside := tmp_path / "thesis.txt").write_text("four")
    (out := tmp_path / "out").mkdir()
    (out / "report.html").write_text('\n<!-- sonoloop result: {"../thesis.txt": 4} -->\n')
    with results_folder(out, True) as stage:
        (stage / "report.html").write_text("new")
    assert outside.read_text() == "four"


def test_the_second_of_two_runs_into_one_folder_is_refused(tmp_path, loop):
    with results_folder(out := tmp_path / "out", False) as stage:
        (stage / "report.html").write_text("first")
        second = started("scan", loop, *SMALL, "--out", out, "--overwrite")
        assert "another sonoloop is writing" in second.communicate()[1]
    assert second.returncode == 1
    assert names(out) == {"report.html"}


@pytest.mark.parametrize("limit", [20_000, 1_500_000])
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path, limit):
    process = started("scan", "--model", "hold", "--out", tmp_path / "out", file_limit=limit)
    printed, errors = process.communicate()
    assert (process.returncode, printed, errors.count("\n")) == (1, "", 1)
    assert "too large" in errors
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_command_leaves_no_pictures(tmp_path, number):
    np.save(path := tmp_path / "long.npy", np.tile(beating(10, (32, 32)), (2000, 1, 1)))
    with started("scan", path, *SMALL, "--out", out := tmp_path / "out") as process:
        wait_until(lambda: [*out.glob(".partial-*/run.h5")])
        process.send_signal(number)
    assert process.returncode != 0
    wait_until(lambda: not [*out.glob(".partial-*")], 20)
