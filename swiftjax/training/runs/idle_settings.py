"""Refuse a setting that a user gave, and that the other settings leave without any effect."""

from collections.abc import Iterator, Mapping
from typing import Any

from swiftjax.config import ARCHITECTURES, SCORER_NAMES, Config, flag
from swiftjax.errors import SwiftjaxError


def check_all_take_effect(given: Mapping[str, Any], config: Config) -> None:
    """Refuse the first of the `given` settings that has no effect on a run with this `config`."""
    for names, reason in _idle_settings(config):
        for name in names:
            # To turn off what is idle anyway does just what was meant.
            if given.get(name, False) is not False:
                raise SwiftjaxError(f"{flag(name)} has no effect {reason}")


def _idle_settings(config: Config) -> Iterator[tuple[list[str], str]]:
    """Yield the names of settings that have no effect, with the reason."""
    if config.objective == "local":
        yield ["train_beam", "local_weight"], "without --objective perceptron or global"
    if not config.explore:
        yield ["explore_rate"], "without --explore"
    if config.schedule != "halving":
        yield ["halve_after", "halve_every"], "without --schedule halving"
    if config.average_decay:
        yield ["sparse_updates"], "with --average-decay"
    if config.given_columns:
        yield ["splitter"], f"with --features {config.given_columns[0]}, which raw text lacks"
    if "lemma" in config.given_columns:
        yield ["lemmas"], "with --features lemma, which reads them from the input"
    if config.encoder:
        names = ["features", "min_count", "embedding_size", "sparse_updates", "int8_embeddings"]
        yield names, "with a pretrained encoder, which has its own embeddings"
    else:
        yield ["encoder_learning_rate", "encoder_warm_up", "encoder_dropout"], "without --encoder"
    # A user's own encoder or scorer may read any setting.
    if config.architecture in ARCHITECTURES and config.scorer in SCORER_NAMES:
        if config.architecture == "dense":
            yield ["tagger_layers", "parser_layers"], "with --architecture dense"
        if config.architecture != "paper" and config.scorer != "biaffine":
            yield ["pair_size"], "without --architecture paper or --scorer biaffine"
