"""Run UD's official scorer and validator, which `udtools` installs."""

import subprocess
import sys
from collections.abc import Container
from pathlib import Path
from typing import Any


def run(program: str, *arguments: Any) -> str:
    """Run a program from this Python's environment, and return its output."""
    return subprocess.check_output([Path(sys.executable).parent / program, *arguments], text=True)


def validate(parsed: Path, language: str) -> None:
    """Raise an error unless a file is valid CoNLL-U with valid trees."""
    run("udvalidate", "--lang", language, "--level", "2", parsed)


def official_scores(gold: Path, parsed: Path, names: Container[str]) -> dict[str, float]:
    """Return the F1 of some of the scorer's measures, such as `Words` and `LAS`."""
    rows = [line.split("|") for line in run("udeval", "-v", gold, parsed).splitlines()]
    return {row[0].strip(): float(row[3]) for row in rows if row[0].strip() in names}
