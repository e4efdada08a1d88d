"""The commands for runs that wait, in a terminal and in a script."""

import json
import os
import pty
import re
import subprocess

import harness
import pytest


@pytest.fixture
def cli(gateway):
    def run(*arguments, typed=None):
        """With `typed`, standard input and standard error are a terminal."""
        command = [harness.BUILT / "toolgate", *arguments]
        environment = {"TOOLGATE_URL": gateway.url, "TOOLGATE_API_KEY": gateway.key, "USER": "ada"}
        options = {"env": environment, "text": True, "timeout": 60, "stdout": subprocess.PIPE}
        if typed is None:
            return subprocess.run(command, check=False, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)
        ours, theirs = pty.openpty()
        with open(ours, "r+b", buffering=0) as terminal, open(theirs, "rb"):
            terminal.write(typed.encode())
            done = subprocess.run(command, check=False, stdin=theirs, stderr=theirs, **options)
            done.stderr = os.read(ours, 1 << 16).decode()
        return done

    return run


@pytest.mark.parametrize(
    "typed, code, said, calls",
    [("\nmaybe\nY\n", 0, "Refunded.", 1), ("n\nIt was used.\n", 0, "It was used.", 0), ("l\n", 5, "", 0)],
)
def test_a_terminal_is_asked(cli, refunds, typed, code, said, calls):
    done = cli("run", "refunds", typed=typed)
    assert 'refund {"order":"o-17"}' in done.stderr and "/refunds" in done.stderr
    assert (done.returncode, len(refunds)) == (code, calls) and said in done.stdout


def test_a_script_is_told_how_to_go_on(cli, refunds):
    def waiting():
        done = cli("run", "refunds")
        assert (done.returncode, done.stdout) == (5, "")
        return re.search(r"toolgate runs approve (\S+) (\S+)", done.stderr).groups()

    run, call = waiting()
    assert cli("runs", "approve", run, "another").returncode == 1 and refunds == []
    assert cli("runs", "approve", run, call).returncode == 0
    followed = cli("runs", "follow", run)
    assert followed.returncode == 0 and "Refunded." in followed.stdout
    assert "approved by ada" in cli("runs", run).stdout
    assert "already been approved" in cli("runs", "deny", run, call).stderr

    run, _ = waiting()
    assert cli("runs", "deny", run, "-m", "It was used.").returncode == 0
    assert "It was used." in json.loads(cli("runs", "follow", run, "--json").stdout)["output"]

    run, _ = waiting()
    assert json.loads(cli("runs", "cancel", run, "--json").stdout)["status"] == "Cancelled"
    assert cli("runs", "follow", run).returncode == 1 and len(refunds) == 1
