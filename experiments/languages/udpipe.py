"""Train and run UDPipe 1 with its default settings. Training imports nothing of ours.

python -m experiments.languages.udpipe TRAIN DEV MODEL
"""

import sys
from collections.abc import Callable
from pathlib import Path

from ufal import udpipe


def _sentences(path: str) -> udpipe.Sentences:
    """Read a CoNLL-U file as UDPipe's sentences."""
    reader = udpipe.InputFormat.newConlluInputFormat()
    sentences = udpipe.Sentences()
    reader.setText(Path(path).read_text("utf-8"))
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.push_back(sentence)
    return sentences


def train(train_file: str, dev_file: str, model: str) -> None:
    """Train UDPipe's tokenizer, tagger and parser, and write the model to the path `model`."""
    defaults = [udpipe.Trainer.DEFAULT] * 3
    trained = udpipe.Trainer.train(
        "morphodita_parsito", _sentences(train_file), _sentences(dev_file), *defaults
    )
    Path(model).write_bytes(trained)


def load(model: Path) -> Callable[[str], str]:
    """Return a function from raw text to CoNLL-U, with the settings that a model was trained for."""
    loaded = udpipe.Model.load(str(model))
    default = udpipe.Pipeline.DEFAULT
    # A pipeline does not keep its model alive, so it lasts only for the call.
    return lambda text: udpipe.Pipeline(loaded, "tokenize", default, default, "conllu").process(
        text
    )


if __name__ == "__main__":
    train(*sys.argv[1:])
