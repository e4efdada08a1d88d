"""Runs a program that may call home, with a gateway and its fakes, in a network that has only loopback."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import harness

SET_INTERFACE_FLAGS, UP = 0x8914, 1


@dataclass
class Outcome:
    code: int
    output: str
    errors: str
    runs: list[dict]


def run(home: Path, command: list[str], environment: dict[str, str], files: dict[str, str]) -> Outcome:
    """Runs in `home/work`. `$GATEWAY` in the command, the environment and the files is the gateway's URL.

    The file `aliases.toml` is added to the gateway's config.
    """
    order = json.dumps([str(home), command, environment, files])
    isolate = ["unshare", "--net", "--map-root-user", sys.executable, __file__]
    return Outcome(
        **json.loads(subprocess.run(isolate, input=order, stdout=subprocess.PIPE, text=True, check=True).stdout)
    )


def run_inside(order: str) -> Outcome:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    home = Path(json.loads(order)[0])
    (home / "work").mkdir(exist_ok=True)
    aliases = json.loads(order)[3].get("aliases.toml", "")
    with harness.fake_providers() as config, harness.serve(home, config + aliases) as gateway:
        _, command, environment, files = json.loads(order.replace("$GATEWAY", gateway.url))
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        environment |= {"HOME": str(home), "PATH": os.environ["PATH"], "PWD": str(home / "work")}
        ended = subprocess.run(
            command,
            cwd=home / "work",
            env=environment,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )
        return Outcome(ended.returncode, ended.stdout, ended.stderr, gateway.api("GET", "/runs")["data"])


if __name__ == "__main__":
    print(json.dumps(vars(run_inside(sys.stdin.read()))))
