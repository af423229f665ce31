"""Learn the splitter and the lemmas that the English models share, and give them to a model."""

import argparse
import lzma
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from experiments.english import wordnet
from experiments.english.written_english import edited
from swiftjax.formats.treebank import read_trees
from swiftjax.lemmatizer.auxiliaries import learn_auxiliaries
from swiftjax.lemmatizer.keys import pack, unpack
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.splitter.gold_text import gold_text, paragraphs_of, written
from swiftjax.splitter.learning import SplitterRecipe, learn_splitter
from swiftjax.splitter.word_lists import learn_word_lists
from swiftjax.storage.models import Model, SavedComponents, load_model, save_model

_ARTICLE_WORDS = 200_000
"""How much of CRAFT the splitter learns from. With more, EWT's web text would count for too little."""
RECIPE = SplitterRecipe(
    copies=10, most_tokens=4_200_000, most_updates=30_000, smoothing=0, edit=edited
)
_PREFIXES = ("v", "vs", "Mr", "Mrs")
_CLITICS = {"has": "'s", "is": "'s", "had": "'d", "would": "'d"}


def english_lemmas(model: Model, train: Path, words: Path) -> SavedComponents:
    """Return the lemmatizer's arrays, learnt from a treebank and from WordNet's folder `words`."""
    trees = list(read_trees(train))
    tags = {tags for tree in trees for tags in zip(tree.upos, tree.xpos, tree.feats, strict=True)}
    dictionary = wordnet.dictionary(words, model.vocabulary, sorted(tags))
    without_g = [
        replace(tree, forms=[re.sub(r"(?<=..)ing$", "in'", form) for form in tree.forms])
        for tree in trees[::4]
    ]
    components = learn_lemmas(
        lambda: [*trees, *without_g], replace(model, components={}), dictionary
    )
    # EWT has only 26 clitics that stand for `has` or `had`, so the full forms show their contexts too.
    contracted = (
        replace(tree, forms=[_CLITICS.get(form, form) for form in tree.forms]) for tree in trees
    )
    return components | {
        "auxiliaries": learn_auxiliaries(contracted, model.vocabulary, components["auxiliaries"])
    }


def english_splitter(train: Path, craft: Path, corpora: Path, text: Path) -> SavedComponents:
    """Return the splitter's arrays, learnt from EWT, from CRAFT, and from the students' sources."""
    articles = list(read_trees(craft, partial=True))
    paragraphs = paragraphs_of(articles)
    some = paragraphs[:: round(sum(map(len, articles)) / _ARTICLE_WORDS)]
    components = learn_splitter([*gold_text(lambda: read_trees(train)), *some], recipe=RECIPE)
    lines = ("".join(map(written, paragraph)) for paragraph in paragraphs)
    return with_clitics_only(with_word_lists(components, chain(lines, plain_text(corpora, text))))


def with_word_lists(components: SavedComponents, texts: Iterable[str]) -> SavedComponents:
    """Add the words and the abbreviations of some text, and the abbreviations of law reports."""
    lists = learn_word_lists(texts, _legal_abbreviations(), _PREFIXES, components["splitter"])
    return components | {"splitter": components["splitter"] | lists}


def plain_text(corpora: Path, text: Path) -> Iterator[str]:
    """Yield those of the students' sources that are written as people write, and not tokenized."""
    for name in ("news.txt.xz", "questions.lines.xz", "instructions.lines.xz", "wikipedia.tok.xz"):
        yield from lzma.decompress((text / name).read_bytes()).decode().splitlines()
    for pattern in ("state_union/*.txt", "gutenberg/[acem]*.txt", "wordnet/data.*"):
        for path in sorted(corpora.glob(pattern)):
            content = path.read_text(encoding="utf-8", errors="replace")
            is_wordnet = path.name.startswith("data")
            yield from (
                re.findall(r"\| (.*)", content) if is_wordnet else [" ".join(content.split())]
            )


def _legal_abbreviations() -> set[str]:
    """Return the words that have a stop in the Free Law Project's lists of reporters, laws and names."""
    import reporters_db as lists

    names = chain(
        lists.REPORTERS,
        lists.LAWS,
        lists.JOURNALS,
        lists.CASE_NAME_ABBREVIATIONS,
        lists.STATE_ABBREVIATIONS,
    )
    return {word for name in names for word in re.findall(r"\b([A-Z][a-z]+)\.", name)}


def with_clitics_only(components: SavedComponents) -> SavedComponents:
    """Drop the rules for multiword tokens that do not split off a clitic, such as `'s` or `n't`.

    EWT's other rules come from missing spaces, and would cut `Madonna` as they cut `gonna`.
    """
    rules = np.reshape(unpack(components["expansions"]["rules"]).strings(), (-1, 4)).tolist()
    kept = [affix for rule in rules if rule[1].startswith(("'", "n't", "nt")) for affix in rule]
    return components | {"expansions": components["expansions"] | {"rules": pack(kept)}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="its folder")
    parser.add_argument("--train", type=Path, required=True, help="EWT's training file")
    parser.add_argument("--craft", type=Path, required=True, help="CRAFT's training file")
    parser.add_argument("--corpora", type=Path, required=True, help="the folder nltk_data/corpora")
    parser.add_argument("--text", type=Path, required=True, help="the folder of the other text")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    components = english_lemmas(model, arguments.train, arguments.corpora / "wordnet")
    components |= english_splitter(
        arguments.train, arguments.craft, arguments.corpora, arguments.text
    )
    save_model(replace(model, components=components), arguments.model)


if __name__ == "__main__":
    main()
