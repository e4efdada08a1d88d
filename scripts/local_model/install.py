"""Gets llama.cpp and a small model into a cache folder. What is there already is kept."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Both are by Hugging Face, under Apache-2.0. The second is for when the first cannot be had.
MODELS = ["HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"]
DOWNLOAD = """
import sys, huggingface_hub
files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=files)
"""


class Unavailable(Exception):
    """A part cannot be had on this machine, so the checks are skipped."""


def llama_server(cache: Path) -> Path:
    prefix = cache / "llama"
    server = prefix / "bin" / "llama-server"
    if server.exists():
        return server
    if installed := shutil.which("llama-server"):
        return Path(installed)
    if not shutil.which("micromamba"):
        raise Unavailable("llama-server is not on the PATH, and neither is micromamba, which would install it")
    step("install llama.cpp", "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*")
    return server


def model(cache: Path) -> Path:
    files = {name: cache / f"{name.split('/')[1]}.gguf" for name in MODELS}
    if ready := next((file for file in files.values() if file.exists()), None):
        return ready

    python = cache / "python" / "bin" / "python"
    step("make a Python environment", sys.executable, "-m", "venv", cache / "python")
    step("install the converter's packages", python, "-m", "pip", "install", "-q", "gguf", "huggingface_hub")
    refusals = []
    for name, file in files.items():
        weights, unfinished = file.with_suffix(""), file.with_suffix(".part")
        try:
            step(f"download {name}", python, "-c", DOWNLOAD, name, weights)
        except Unavailable as refusal:
            refusals.append(str(refusal))
            continue
        subprocess.run([python, HERE / "to_gguf.py", weights, unfinished], check=True)
        unfinished.rename(file)
        shutil.rmtree(weights)
        return file
    raise Unavailable("; ".join(refusals))


def step(purpose: str, *command: str | Path) -> None:
    print(f"Setting up: {purpose}", file=sys.stderr)
    environment = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}
    try:
        done = subprocess.run(command, check=False, env=environment, capture_output=True, text=True, timeout=1800)
    except subprocess.TimeoutExpired:
        raise Unavailable(f"could not {purpose} in 30 minutes") from None
    if done.returncode != 0:
        last_line = (done.stderr or done.stdout).strip().rpartition("\n")[2]
        raise Unavailable(f"could not {purpose}: {last_line}")
