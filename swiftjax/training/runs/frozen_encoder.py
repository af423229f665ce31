"""The parts of a pretrained encoder that training leaves alone, and so no checkpoint holds.

A run keeps its own copy of them, since the pretrained files may go, or change, before it resumes.
"""

from contextlib import suppress
from dataclasses import replace

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model, load_model, save_model
from swiftjax.support.files import remove_partial_files
from swiftjax.training.initial_model import with_random_weights
from swiftjax.training.runs.run import CHECKPOINTS, Run

_FOLDER, _SUBWORDS = "frozen-encoder", "embedding.subwords"


def save(run: Run, model: Model) -> None:
    folder = run.folder / CHECKPOINTS / _FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    remove_partial_files(folder)
    save_model(replace(model, weights={_SUBWORDS: model.weights[_SUBWORDS]}, measures={}), folder)


def load(run: Run) -> Model:
    """Return a model whose other weights the checkpoint is to replace."""
    with suppress(SwiftjaxError):
        return with_random_weights(load_model(run.folder / CHECKPOINTS / _FOLDER))
    try:
        # The best model has them too. Beside a checkpoint of format 1, it is the only copy.
        return load_model(run.folder)
    except SwiftjaxError as error:
        raise SwiftjaxError(
            f"{error}, and the run has no other whole copy of its encoder; "
            "restore the folder from a copy, or start a new run"
        ) from None
