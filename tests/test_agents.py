"""Coding agents read a file, edit it and answer, through the gateway, on providers of several dialects.

The fakes follow the plan in the prompt, and refuse what the real providers refuse.
"""

import json
from pathlib import Path

import isolated
import pytest
from harness import ADMIN_KEY, MODELS, ROOT

PACKAGES = ROOT / "tests/node_modules"
PROVIDERS = [MODELS[name] for name in ["anthropic", "openai", "openai-chat", "google"]]
PATCH = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-teal\n+plum\n*** End Patch\n"


def prompt(*steps: tuple[str, dict]) -> str:
    return f"<plan>{json.dumps(steps, separators=(',', ':'))}</plan>"


def check(home: Path, command: list[str], environment: dict[str, str], files: dict[str, str]) -> None:
    outcome = isolated.run(home, command, environment, {"work/notes.txt": "teal\nwalrus\n", **files})
    assert outcome.code == 0, outcome
    assert (home / "work/notes.txt").read_text() == "plum\nwalrus\n", outcome
    assert "walrus" in outcome.output.partition("The tools said")[2], outcome
    assert {run["status"] for run in outcome.runs} == {"Succeeded"}, outcome


# The model's name decides which tools Codex declares. An alias lets a name reach any provider.
CODEX_DEFAULT = "gpt-6.3-astra"
CODEX_PLANS = {
    CODEX_DEFAULT: prompt(
        ("exec", {"input": 'text((await tools.exec_command({cmd: "cat notes.txt"})).output)'}),
        ("exec", {"input": f"text(await tools.apply_patch({json.dumps(PATCH)}))"}),
    ),
    "gpt-5.5": prompt(("exec_command", {"cmd": "cat notes.txt"}), ("apply_patch", {"input": PATCH})),
    "other": prompt(
        ("exec_command", {"cmd": "cat notes.txt"}), ("exec_command", {"cmd": "sed -i s/teal/plum/ notes.txt"})
    ),
}


@pytest.mark.parametrize("model", PROVIDERS)
@pytest.mark.parametrize("name", CODEX_PLANS)
def test_codex(tmp_path: Path, name: str, model: str) -> None:
    choice = f'model = "{name}"'
    config = f"""
        {"" if name == CODEX_DEFAULT else choice}
        model_provider = "toolgate"
        check_for_update_on_startup = false
        analytics.enabled = false
        features = {{ plugins = false, apps = false }}
        model_providers.toolgate = {{ name = "Toolgate", base_url = "$GATEWAY/v1", env_key = "TOOLGATE_KEY" }}
    """
    codex = ["node", str(PACKAGES / "@openai/codex/bin/codex.js"), "exec", "--skip-git-repo-check"]
    command = [*codex, "--sandbox", "danger-full-access", CODEX_PLANS[name]]
    files = {".codex/config.toml": config, "aliases.toml": f'[aliases]\n"{name}" = "{model}"'}
    check(tmp_path, command, {"TOOLGATE_KEY": ADMIN_KEY}, files)


@pytest.mark.parametrize("model", PROVIDERS)
def test_claude_code(tmp_path: Path, model: str) -> None:
    path = str(tmp_path / "work/notes.txt")
    plan = prompt(
        ("Read", {"file_path": path}), ("Edit", {"file_path": path, "old_string": "teal", "new_string": "plum"})
    )
    [claude, *_] = sorted(PACKAGES.glob("@anthropic-ai/claude-code-linux-*/claude"))
    environment = {
        "ANTHROPIC_BASE_URL": "$GATEWAY",
        "ANTHROPIC_AUTH_TOKEN": ADMIN_KEY,
        "ANTHROPIC_MODEL": model,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    check(tmp_path, [str(claude), "--permission-mode", "acceptEdits", "-p", plan], environment, {})


@pytest.mark.parametrize("model", PROVIDERS)
def test_opencode(tmp_path: Path, model: str) -> None:
    path = str(tmp_path / "work/notes.txt")
    plan = prompt(
        ("read", {"filePath": path}), ("bash", {"command": "sed -i s/teal/plum/ notes.txt", "description": "Edit"})
    )
    options = {"baseURL": "$GATEWAY/v1", "apiKey": ADMIN_KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {model: {}}}
    config = {"model": f"toolgate/{model}", "provider": {"toolgate": provider}, "autoupdate": False}
    [opencode, *_] = sorted(PACKAGES.glob("opencode-linux-*/bin/opencode"))
    environment = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
    # Given as an argument, the prompt would be quoted.
    command = ["sh", "-c", f"exec {opencode} run <../prompt"]
    check(tmp_path, command, environment, {"work/opencode.json": json.dumps(config), "prompt": plan})
