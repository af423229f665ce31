"""Read `recipes.toml`, whose header explains its keys."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec


class Treebank(msgspec.Struct, forbid_unknown_fields=True):
    folder: str
    copies: int = 1
    share: float = 1
    without: list[str] = []
    teaches_splitter: bool = True
    train: str = "train"


class Recipe(msgspec.Struct, forbid_unknown_fields=True):
    treebanks: list[Treebank]
    abbreviations: list[str] = []
    embedding_levels: int | None = None
    students: dict[str, dict[str, Any]] = msgspec.field(default_factory=lambda: {"fast": {}})


RECIPES = msgspec.convert(
    tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8")),
    dict[str, Recipe],
)
