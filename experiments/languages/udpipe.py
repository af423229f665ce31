"""Train UDPipe 1 with its default settings, in a process that imports nothing of ours.

python -m experiments.languages.udpipe TRAIN DEV MODEL
"""

import sys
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


if __name__ == "__main__":
    train(*sys.argv[1:])
