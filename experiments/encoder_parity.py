"""Check our encoder's subwords and hidden states against those of Hugging Face's own code."""

import argparse
import sys

import jax
import numpy as np
import torch
from flax import nnx
from transformers import AutoModel, AutoTokenizer

from swiftjax.config import Config
from swiftjax.features.subwords import Subwords
from swiftjax.formats.treebank import read_trees
from swiftjax.model.matmul import precision
from swiftjax.model.network import fill
from swiftjax.model.pretrained import read_pretrained
from swiftjax.model.transformer import Transformer
from swiftjax.support.spans import Spans, offsets
from swiftjax.training.runs.request import SAMPLE

TOLERANCE = 1e-4
_ENCODERS = (
    "google-bert/bert-base-cased",
    "sentence-transformers/all-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
)


def largest_difference(name: str, sentences: list[list[str]]) -> float:
    """Return the largest difference between our hidden states and Hugging Face's.

    Ours reads all the sentences in one packed row, and theirs reads each alone. It exits if the
    subwords differ.
    """
    pretrained = read_pretrained(name)
    ours = nnx.eval_shape(lambda: Transformer(Config(), pretrained.description, nnx.Rngs(0)))
    fill(ours, pretrained.weights)
    words = [word for sentence in sentences for word in sentence]
    lengths = np.array([*map(len, sentences)])
    features, _, widths = Subwords(pretrained.description).slots(Spans.of(words), lengths)
    with precision(bfloat16=False):
        states = np.asarray(jax.jit(Transformer.states)(ours, features[:, None]))[:, 0]

    tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    # In float32 their own rounding reaches 9e-5 on bert-base-cased, and would pass for our error.
    theirs = AutoModel.from_pretrained(name).double().eval()
    gaps = []
    for sentence, start, width in zip(sentences, offsets(widths), widths, strict=True):
        inputs = tokenizer(sentence, is_split_into_words=True, return_tensors="pt")
        if inputs["input_ids"][0].tolist() != features[start : start + width, 0].tolist():
            sys.exit(f"{name}: the subwords differ for {sentence}")
        with torch.no_grad():
            expected = theirs(**inputs).last_hidden_state[0].numpy()
        gaps.append(np.abs(states[start : start + width] - expected).max())
    return float(np.max(gaps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="*", default=_ENCODERS, help="Hub ids or folders")
    trees = [list(tree.forms) for tree in read_trees(SAMPLE)]
    long_sentence = [word for words in trees[10:25] for word in words]
    sentences = [*trees[:10], long_sentence, ["Çok", "güzel", ",", "naïve", "Привет", "!"]]
    differences = []
    for name in parser.parse_args().encoders:
        differences.append(largest_difference(name, sentences))
        print(f"{name}: the largest difference is {differences[-1]:.1e}", flush=True)
    if not np.max(differences) <= TOLERANCE:
        sys.exit(f"That is over {TOLERANCE}.")


if __name__ == "__main__":
    main()
