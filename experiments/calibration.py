"""Measure how well the arcs' confidence scores match how often the arcs are right."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float
from scipy.stats import mannwhitneyu

import swiftjax
from swiftjax.formats.treebank import read_trees
from swiftjax.metrics.attachment import WRONG_ARC, outcomes_of
from swiftjax.trees.sentence import Parse, Sentence

_BINS = 15


def rightness(gold: Sequence[Sentence], parses: Sequence[Parse]) -> Bool[np.ndarray, " words"]:
    """Mark the words whose head and label are both right."""
    return outcomes_of(zip(gold, parses, strict=True)) & WRONG_ARC == 0


def calibration_error(
    confidence: Float[np.ndarray, " words"], is_right: Bool[np.ndarray, " words"]
) -> float:
    """Return the expected calibration error, over bins of equal width."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gold", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--beam", type=int, default=1)
    arguments = parser.parse_args()
    gold = list(read_trees(arguments.gold))
    model = swiftjax.load(arguments.model)
    parses = model.parse([tree.forms for tree in gold], arguments.beam, confidence=True)
    confidence = np.array([value for parse in parses for value in parse.confidence or ()])
    is_right = rightness(gold, parses)
    right, wrong = confidence[is_right], confidence[~is_right]
    print(f"expected calibration error  {calibration_error(confidence, is_right):.4f}")
    print(
        f"area under the ROC curve    {mannwhitneyu(right, wrong)[0] / right.size / wrong.size:.3f}"
    )


if __name__ == "__main__":
    main()
