"""A tiny random encoder saved as Hugging Face saves one, and BERT in plain NumPy."""

import json
import string

import numpy as np
import safetensors.numpy
from scipy.special import erf, softmax

MARKERS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
SUBWORDS = [*MARKERS, *(mark + one for mark in ("", "##") for one in string.printable.strip())]
WIDTH, WINDOW = 16, 16


def save_encoder(folder, family="bert", **changes):
    """Its subwords are single characters."""
    folder.mkdir()
    config = {"model_type": family, "hidden_size": WIDTH, "intermediate_size": 24}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "layer_norm_eps": 1e-5}
    config |= {"vocab_size": len(SUBWORDS), "max_position_embeddings": 20, "pad_token_id": 1}
    (folder / "config.json").write_text(json.dumps(config | changes))

    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [
            {"id": number, "content": marker, "special": True, **flags}
            for number, marker in enumerate(MARKERS)
        ],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 10_000,
            "vocab": {subword: number for number, subword in enumerate(SUBWORDS)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    layer, tables = "encoder.layer.0.", {"word": len(SUBWORDS), "position": 20, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings": (rows, WIDTH) for name, rows in tables.items()}
    for name in ("self.query", "self.key", "self.value", "output.dense"):
        shapes[f"{layer}attention.{name}"] = (WIDTH, WIDTH)
    shapes |= {f"{layer}intermediate.dense": (24, WIDTH), f"{layer}output.dense": (WIDTH, 24)}
    for name in ("embeddings", f"{layer}attention.output", f"{layer}output"):
        shapes[f"{name}.LayerNorm"] = (WIDTH,)
    random, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        tensors[f"{family}.{name}.weight"] = random.normal(len(shape) == 1, 0.3, shape)
        tensors[f"{family}.{name}.bias"] = random.normal(0, 0.1, shape[0])
    tensors = {name: array.astype(np.float32) for name, array in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder


def plain_states(folder, subwords):
    """Run the encoder on one sequence, markers and all."""
    config = json.loads((folder / "config.json").read_bytes())
    tensors = {
        name.removeprefix(config["model_type"] + "."): array.astype(float)
        for name, array in safetensors.numpy.load_file(folder / "model.safetensors").items()
    }

    def dense(name, x):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + config["layer_norm_eps"])
        return x * tensors[f"{name}.LayerNorm.weight"] + tensors[f"{name}.LayerNorm.bias"]

    positions = np.arange(len(subwords)) + 2 * (config["model_type"] != "bert")
    rows = {"word": subwords, "position": positions, "token_type": 0}
    x = sum(tensors[f"embeddings.{name}_embeddings.weight"][row] for name, row in rows.items())
    x = norm("embeddings", x)
    for number in range(config["num_hidden_layers"]):
        at = f"encoder.layer.{number}"
        parts = (
            np.hsplit(dense(f"{at}.attention.self.{name}", x), config["num_attention_heads"])
            for name in ("query", "key", "value")
        )
        heads = [
            softmax(q @ k.T / np.sqrt(q.shape[1]), axis=1) @ v
            for q, k, v in zip(*parts, strict=True)
        ]
        mixed = dense(f"{at}.attention.output.dense", np.hstack(heads))
        x = norm(f"{at}.attention.output", x + mixed)
        inner = dense(f"{at}.intermediate.dense", x)
        inner *= (1 + erf(inner / np.sqrt(2))) / 2
        x = norm(f"{at}.output", x + dense(f"{at}.output.dense", inner))
    return x
