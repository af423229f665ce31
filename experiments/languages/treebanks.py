"""The five treebanks, and the training, dev and test files that both systems use."""

from pathlib import Path
from typing import NamedTuple

LANGUAGES = {
    "Turkish": "tr_imst",
    "Vietnamese": "vi_vtb",
    "Latin": "la_perseus",
    "French": "fr_gsd",
    "Chinese": "zh_gsdsimp",
}
_DEV_SHARE = 0.1


class Files(NamedTuple):
    train: Path
    dev: Path
    test: Path


def laid_out(treebank: Path, folder: Path) -> Files:
    """Copy a treebank's three splits into `folder`, and return their paths.

    If it lacks a training or a dev file, the other one is cut in two, with its last tenth as dev.
    """
    found = {
        split: path.read_text("utf-8")
        for split in Files._fields
        for path in treebank.glob(f"*-{split}.conllu")
    }
    if len(found) < len(Files._fields):
        sentences = (found.get("train") or found["dev"]).strip().split("\n\n")
        cut = round(len(sentences) * (1 - _DEV_SHARE))
        found["train"], found["dev"] = (
            "\n\n".join(share) + "\n\n" for share in (sentences[:cut], sentences[cut:])
        )
    folder.mkdir(parents=True, exist_ok=True)
    files = Files(*(folder / f"{split}.conllu" for split in Files._fields))
    for split, path in files._asdict().items():
        path.write_text(found[split], "utf-8")
    return files
