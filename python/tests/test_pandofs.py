import os
import subprocess
from pathlib import Path

import pytest

import pandofs

pytest_plugins = ["pytester"]


@pytest.fixture
def base(tmp_path):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse cannot be opened")
    program, mount = os.environ.get("PANDOFS", "pandofs"), tmp_path / "mount"
    subprocess.run([program, "mount", "--create", tmp_path / "image", mount], check=True)
    (mount / "base").mkdir()
    (mount / "base/file").write_text("one")
    yield mount / "base"
    subprocess.run([program, "unmount", mount], check=True)


def test_a_branch_with_odd_names_is_compared_merged_and_reset(base, monkeypatch):
    name = Path(os.fsdecode(b"a\\x41\n\xff"))
    with monkeypatch.context() as patch:
        patch.chdir(base.parent)
        branch = pandofs.branch(base, "--force", limit=1 << 20, labels={"a": "b=c"}).resolve()
    (branch / name).write_text("ours")
    assert pandofs.diff(branch) == [pandofs.Change("added", name, "file")]

    (base / name).write_text("theirs")
    with pytest.raises(pandofs.Conflict) as conflict:
        pandofs.merge(branch)
    assert conflict.value.paths == [name]
    pandofs.merge(branch, force=True)
    assert (base / name).read_text() == "ours"

    (branch / "file").unlink()
    pandofs.reset(branch)
    assert pandofs.diff(base, branch, contents=True) == []
    with pytest.raises(pandofs.Error, match="not a branch"):
        pandofs.diff(base)


def test_a_job_cannot_change_its_base(base):
    done = pandofs.run(["sh", "-c", "echo two > file; cat file"], base, cwd=base, capture_output=True, text=True)
    assert (done.stdout, (base / "file").read_text()) == ("two\n", "one")


@pytest.mark.parametrize("command", ["make", Path("make"), ["make"]])
def test_a_command_of_one_word_needs_no_list(command, monkeypatch):
    monkeypatch.setenv("PANDOFS", "echo")
    assert pandofs.run(command, "base", capture_output=True, text=True).stdout == "run base -- make\n"


def test_each_test_of_several_workers_gets_a_fresh_branch(base, pytester):
    pytester.makepyfile(
        """
        import pytest

        @pytest.mark.parametrize("number", range(8))
        def test_it(pandofs_branch, number):
            assert (pandofs_branch / "file").read_text() == "one"
            (pandofs_branch / "file").write_text(str(number))
        """
    )
    pytester.runpytest_subprocess("-n", "2", f"--pandofs-base={base}").assert_outcomes(passed=8)
    assert list(base.parent.iterdir()) == [base]
