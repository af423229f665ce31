"""Read `recipes.toml`, whose header explains its keys."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec


class Treebank(msgspec.Struct, forbid_unknown_fields=True):
    folder: str
    copies: int = 1
    copies_again: int = 1
    share: float = 1
    without: list[str] = []
    teaches_splitter: bool = True
    train: str = "train"


class Recipe(msgspec.Struct, forbid_unknown_fields=True):
    treebanks: list[Treebank]
    students: dict[str, dict[str, Any]]
    abbreviations: list[str] = []
    has_own_teacher: bool = False
    embedding_levels: int | None = None


RECIPES = msgspec.convert(
    tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8")),
    dict[str, Recipe],
)
