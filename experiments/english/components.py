"""Learn the splitter and the lemmas that the English models share, and give them to a model."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments.english import wordnet
from experiments.english.written_english import edited
from swiftjax.formats.treebank import read_trees
from swiftjax.lemmatizer.auxiliaries import learn_auxiliaries
from swiftjax.lemmatizer.keys import pack, unpack
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.splitter.gold_text import gold_text
from swiftjax.splitter.learning import SplitterRecipe, learn_splitter
from swiftjax.storage.models import Model, SavedComponents, load_model, save_model

RECIPE = SplitterRecipe(copies=10, most_updates=12_000, smoothing=0, edit=edited)
_CLITICS = {"has": "'s", "is": "'s", "had": "'d", "would": "'d"}


def english_lemmas(model: Model, train: Path, words: Path) -> SavedComponents:
    """Return the lemmatizer's arrays, learnt from a treebank and from WordNet's folder `words`."""
    trees = list(read_trees(train))
    tags = {tags for tree in trees for tags in zip(tree.upos, tree.xpos, tree.feats, strict=True)}
    dictionary = wordnet.dictionary(words, model.vocabulary, sorted(tags))
    components = learn_lemmas(lambda: trees, replace(model, components={}), dictionary)
    # EWT has only 26 clitics that stand for `has` or `had`, so the full forms show their contexts too.
    contracted = (
        replace(tree, forms=[_CLITICS.get(form, form) for form in tree.forms]) for tree in trees
    )
    return components | {
        "auxiliaries": learn_auxiliaries(contracted, model.vocabulary, components["auxiliaries"])
    }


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
    parser.add_argument("--wordnet", type=Path, required=True)
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    components = english_lemmas(model, arguments.train, arguments.wordnet)
    components |= learn_splitter(gold_text(lambda: read_trees(arguments.train)), recipe=RECIPE)
    save_model(replace(model, components=with_clitics_only(components)), arguments.model)


if __name__ == "__main__":
    main()
