"""Training curves for TensorBoard."""

from pathlib import Path

from swiftjax.errors import import_extra
from swiftjax.storage.checkpoints import History

_NAMES = {"loss": "train/loss", "seconds": "train/seconds"}
_NAMES |= {name: f"dev/{name}" for name in ("uas", "las", "upos")}


class Curves:
    """A writer of each epoch's loss, time and dev scores, as TensorBoard events."""

    def __init__(self, folder: Path) -> None:
        self._open_writer = import_extra(
            "tensorboardX", "--tensorboard", "tensorboard"
        ).SummaryWriter
        self._folder = folder
        self._written = 0

    def extend(self, history: History) -> None:
        """Write the epochs that are new to this process, replacing any that an earlier one wrote."""
        if new := history[self._written :]:
            first = new[0]["epoch"]
            # Or a second writer in the same second would take the first one's file name.
            suffix = f".{len(history):06}"
            with self._open_writer(
                str(self._folder), purge_step=first, filename_suffix=suffix
            ) as writer:
                for epoch in new:
                    for key, name in _NAMES.items():
                        writer.add_scalar(name, epoch[key], epoch["epoch"])
            self._written = len(history)
