"""Outputs that are closed, full, or no plain files."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.cli.test_process import VERIFY

SAVE = "verify BRIDGE -p FALL --features wind:1 --save-attack"
needs_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def redirected(redirection, *arguments):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", sys.executable, "-m", "feint", *arguments]
    return subprocess.run(command, capture_output=True, timeout=120)


def test_closed_outputs_leave_the_exit_code_and_the_files_as_they_are(folder):
    assert redirected(">&- 2>&-", *VERIFY, "--alpha=0.5", "--save-attack=a.json").returncode == 0
    assert json.loads((folder / "a.json").read_text())["format"] == "feint-attack"


@needs_full
@pytest.mark.parametrize("arguments", [[*VERIFY, "--alpha=0.5"], ["--help"]])
def test_a_full_stdout_is_an_error_and_no_verdict(folder, arguments):
    done = redirected(">/dev/full", *arguments)
    assert (done.returncode, b"Traceback" in done.stderr) == (2, False)
    assert b"No space left" in done.stderr


@needs_full
def test_a_full_stderr_leaves_the_exit_code(folder):
    assert redirected("2>/dev/full", "verify", "--no-such-flag").returncode == 2


def test_an_attack_is_saved_behind_a_link_with_the_file_s_mode(cli, folder):
    (folder / "real.json").touch(0o600)
    (folder / "link.json").symlink_to("real.json")
    assert cli(f"{SAVE} link.json").code == 0
    assert (folder / "link.json").is_symlink()
    assert json.loads((folder / "real.json").read_text())["rules"]
    assert stat.S_IMODE((folder / "real.json").stat().st_mode) == 0o600


def test_an_attack_is_saved_into_a_pipe(cli, folder):
    os.mkfifo(pipe := folder / "pipe")
    with ThreadPoolExecutor() as threads:
        read = threads.submit(pipe.read_text)
        assert cli(f"{SAVE} pipe").code == 0
        assert json.loads(read.result(60))["rules"]
    assert pipe.is_fifo()
