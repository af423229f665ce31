"""The model in a run's folder: keep the best epoch's, and check or mend it on resuming."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from swiftjax.errors import SwiftjaxError
from swiftjax.model.registry import code_record
from swiftjax.storage.checkpoints import Position
from swiftjax.storage.models import (
    DESCRIPTION,
    WEIGHTS,
    Model,
    load_model,
    load_weights,
    save_model,
)

log = logging.getLogger(__name__)


class BestModel:
    """Keeps the best epoch's model in a run's folder.

    Every process uses one, so that all refuse alike. Only the first process writes.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: tuple[float, int] | None = None

    def offer(self, model: Model, epoch: Mapping[str, Any]) -> bool:
        """Save an epoch's model unless a better one is kept, and tell whether it was saved."""
        if self._kept and _rank(epoch["las"], epoch["epoch"]) < self._kept:
            return False
        dev = {"words": epoch["dev_words"]} | {name: epoch[name] for name in ("uas", "las", "upos")}
        measures = {"epoch": epoch["epoch"], "dev": dev} | code_record(model.config)
        self._save(replace(model, measures=measures))
        return True

    def resume(self, checkpointed: Model, position: Position) -> None:
        """Take note of the saved model or, if it is damaged, restore it from the checkpoint."""
        with suppress(SwiftjaxError):
            self._note(load_model(self._folder))
            return
        with suppress(SwiftjaxError):
            self._save(load_weights(checkpointed, self._folder))
            log.warning(f"{self._folder / DESCRIPTION} was missing or damaged; wrote it again.")
            return
        if not position.history:
            return
        path, last = self._folder / WEIGHTS, position.history[-1]
        best = max(position.history, key=lambda epoch: _rank(epoch["las"], epoch["epoch"]))
        if best is last and not position.batches:
            log.warning(f"{path} was missing or damaged; restored it from the checkpoint.")
        elif path.exists():
            raise SwiftjaxError(
                f"{path}: it is damaged, and the checkpoint is later than its epoch, "
                f"{best['epoch']}; restore it from a copy, or move it away and --resume "
                "to keep the best of the epochs from the checkpoint on"
            )
        else:
            log.warning(f"{path} is gone, and epoch {best['epoch']} with it; keeping a later one.")
        if not position.batches:
            self.offer(checkpointed, last)

    def check_may_start_over(self, initial: Model) -> None:
        """Refuse to start a run again if that would lose a model.

        A kill just before the first checkpoint leaves a model too, but only that of epoch 1.
        """
        if not (self._folder / WEIGHTS).exists():
            return
        try:
            is_described = (self._folder / DESCRIPTION).exists()
            model = (
                load_model(self._folder) if is_described else load_weights(initial, self._folder)
            )
        except SwiftjaxError as error:
            raise SwiftjaxError(
                f"{error}, and it has no checkpoint; restore it from a copy, or start a new run"
            ) from None
        if model.measures["epoch"] > 1:
            raise SwiftjaxError(
                f"{self._folder}: its checkpoint is gone; starting over would lose its model"
            )

    def _save(self, model: Model) -> None:
        if jax.process_index() == 0:
            save_model(model, self._folder)
        self._note(model)

    def _note(self, model: Model) -> None:
        self._kept = _rank(model.measures["dev"]["las"], model.measures["epoch"])


def _rank(las: float, epoch: int) -> tuple[float, int]:
    """Return a key that is greater for a better epoch. Of two equal ones, the earlier wins."""
    return las, -epoch
