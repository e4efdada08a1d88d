"""llm-comply's suites for the three client dialects, against replies that the gateway translates."""

import json
import sys
from pathlib import Path

import isolated
import pytest
from harness import ADMIN_KEY, MODELS

# The suites skip their tests of reasoning unless the model has a name that they know.
NAME = "gpt-5-claude-opus"
SUITES = [
    ("open-responses", MODELS["anthropic"]),
    ("open-responses", MODELS["google"]),
    ("openai-chat", MODELS["anthropic"]),
    ("openai-chat", MODELS["google"]),
    ("anthropic", MODELS["openai"]),
    ("anthropic", MODELS["google"]),
]


@pytest.mark.parametrize(("dialect", "model"), SUITES)
def test_llm_comply(tmp_path: Path, dialect: str, model: str) -> None:
    comply = [sys.executable, "-c", "from llm_comply.cli import main; main()", "--json", "--format", dialect]
    aliases = {"aliases.toml": f'[aliases]\n"{NAME}" = "{model}"'}
    outcome = isolated.run(tmp_path, [*comply, "-u", "$GATEWAY/v1", "-k", ADMIN_KEY, "-m", NAME], {}, aliases)
    results = json.loads(outcome.output)["results"]
    assert len(results) >= 9
    assert [result for result in results if result["status"] != "passed"] == []
