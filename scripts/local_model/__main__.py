"""Has a real model, behind llama.cpp on loopback, complete both tool loops through the gateway.

The first run downloads about 1 GB into the cache folder. Build the gateway first, with `cargo build`.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

from . import install, servers
from .checks import Caller, Failed

TARGET = install.HERE.parent.parent / "target"


def plan(gateway: servers.Gateway, app: servers.Server) -> Iterator[tuple[str, Callable[[], str]]]:
    for dialect, stream in product(servers.DIALECTS, [True, False]):
        caller = Caller(gateway, f"{servers.provider(dialect)}/smollm2", stream)
        checks: dict[str, Callable[[], str]] = {
            "loop": caller.loop,
            "flow": partial(caller.flow, app),
            "toolUse any": caller.any,
            "toolUse use": caller.use,
            "toolUse none": caller.none,
        }
        for name, check in checks.items():
            yield f"{dialect:16} {'streamed' if stream else 'whole':8} {name:12}", check


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.local_model", description=__doc__)
    parser.add_argument("--binary", type=Path, default=TARGET / "debug" / "toolgate", help="the gateway")
    parser.add_argument("--cache", type=Path, default=TARGET / "local-model", help="holds llama.cpp and the model")
    parser.add_argument("--threads", type=int, default=1, help="for the model")
    parser.add_argument("--only", default="", metavar="WORDS", help="run the checks whose titles have all these words")
    parser.add_argument("--emulated", action="store_true", help="give the model its tools through the prompt")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no gateway at {options.binary}: run `cargo build`, or name one with --binary")

    cache = options.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    try:
        llama_server, model = install.llama_server(cache), install.model(cache)
    except install.Unavailable as reason:
        print(f"SKIPPED: {reason}")
        return 0

    print(f"{model.stem} behind llama.cpp")
    passed = failed = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.llama(llama_server, model, options.threads, Path(folder), options.emulated) as model_server,
        servers.gateway(options.binary.resolve(), model_server, Path(folder), options.emulated) as gateway,
        servers.weather_app(Path(folder)) as app,
    ):
        for title, check in plan(gateway, app):
            if not set(options.only.split()) <= set(title.split()):
                continue
            try:
                print(f"ok     {title} {check()}", flush=True)
                passed += 1
            except Failed as failure:
                print(f"FAILED {title} {failure}", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
