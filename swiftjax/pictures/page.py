"""One HTML page of trees. It needs no other file and no network."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from swiftjax.trees.sentence import Sentence, enhanced_arcs
from swiftjax.trees.svg import draw, escape, wrong_words

_KEY_TO_GOLD = (
    '<p>Arcs that differ from the gold file are <span class="wrong">red</span>, with the gold ones '
    '<span class="missed">dashed</span> below the words. Label subtypes are ignored.</p>'
    '<p><label><input type="checkbox" id="only-wrong"> Show only the sentences with such arcs</label></p>'
)
_KEY_TO_GRAPH = (
    '<p>The arcs that enhanced dependencies add are <span class="added">blue</span>.</p>'
)
_CONTROLS = (
    '<div class="controls"><button data-by="-1">Back</button><button data-by="1">Next</button>'
    '<input type="range" min="0" aria-label="Step"><output></output></div>'
    '<dl><dt>Stack</dt><dd class="stack"></dd><dt>Buffer</dt><dd class="buffer"></dd></dl>'
)


class Picture(NamedTuple):
    """One sentence to draw, with any gold tree to compare it with and any derivation to step through."""

    number: int
    """Its place in its file, from 1."""
    tree: Sentence
    gold: Sentence | None = None
    steps: Sequence[Any] | None = ()
    """None if a derivation was asked for, and there is none."""
    title: str = ""
    """What to call it, if not by its number and its line."""


def page(title: str, pictures: Sequence[Picture]) -> bytes:
    """Return a whole HTML page in UTF-8, with a section for each picture."""
    style, script = (
        files("swiftjax.pictures").joinpath(name).read_text("utf-8")
        for name in ("page.css", "page.js")
    )
    key = _KEY_TO_GOLD if any(picture.gold for picture in pictures) else ""
    sections = "\n".join(map(_section, pictures))
    if '<g class="added"' in sections:
        key += _KEY_TO_GRAPH
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>{key}\n{sections}\n<script>{script}</script></body></html>\n"
    ).encode()


def drawing(picture: Picture) -> str:
    """Return the picture's tree as SVG."""
    tree = picture.tree
    return draw(tree.forms, tree, picture.gold, [*map(enhanced_arcs, tree.deps)])


def _section(picture: Picture) -> str:
    """Return the HTML for one picture: a heading, the tree, and any controls for its derivation."""
    number, tree, gold, steps, title = picture
    heading = escape(title) or f"Sentence {number}, line {tree.lines[0]}"
    wrong = 0
    if gold:
        wrong = len(wrong_words(tree, gold))
        heading += f": {len(tree) - wrong} of {len(tree)} arcs right"
    stepper = "<p>The system cannot derive this tree.</p>" if steps is None else ""
    if steps:
        stepper = f'<div data-steps="{escape(json.dumps(steps, separators=(",", ":")))}">{_CONTROLS}</div>'
    return (
        f'<section id="s{number}" data-wrong="{wrong}"><h2>{heading}</h2>'
        f'<div class="tree">{drawing(picture)}</div>{stepper}</section>'
    )
