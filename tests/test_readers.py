"""The file processors against independent readers, on the public samples that may lie beside the project."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


@pytest.mark.skipif(not SHARED.exists(), reason="there is no ../shared")
def test_no_word_or_number_is_lost_or_invented() -> None:
    script = ROOT / "scripts/compare_readers.py"
    compared = subprocess.run(
        [sys.executable, script, SHARED / "samples/documents"], check=False, capture_output=True, text=True
    )
    assert compared.returncode == 0, compared.stdout + compared.stderr
