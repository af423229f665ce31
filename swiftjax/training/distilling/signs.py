"""Give a student the dashes and ellipses that neither its trees nor its text happened to have."""

from dataclasses import replace

from swiftjax.features.lookup import UNKNOWN, feature_values
from swiftjax.storage.models import Model
from swiftjax.training.initial_model import with_new_words

_ALIKE = (("—", "–", "--", "-"), ("…", "..."))
"""Ways to write one sign. A way that a model lacks is read as the first that it knows."""


def with_alike_signs(model: Model) -> Model:
    """Return a model that reads each such sign that it has not met like one that it has."""
    if model.vocabulary.encoder or model.config.given_columns:
        return model
    words = set(model.vocabulary.features[model.config.features[0]])
    for signs in _ALIKE:
        if known := next((sign for sign in signs if sign in words), None):
            for sign in signs:
                if sign not in words:
                    model = _reading_as(model, sign, known)
    return model


def _reading_as(model: Model, new: str, known: str) -> Model:
    """Return a model in which the unknown features of a new word have a known word's embeddings."""
    values = {name: feature_values(name, [new, known]) for name in model.config.features}
    extended = with_new_words(model, {name: pair[:1] for name, pair in values.items()})
    table = extended.weights["embedding.table"].copy()
    first_row = 0
    for name, (of_new, of_known) in values.items():
        listed = extended.vocabulary.features[name]
        if of_new not in model.vocabulary.features[name] and of_known in listed:
            rows = {value: first_row + row for row, value in enumerate(listed, UNKNOWN + 1)}
            table[rows[of_new]] = table[rows[of_known]]
        first_row += 1 + len(listed)
    return replace(extended, weights=extended.weights | {"embedding.table": table})
