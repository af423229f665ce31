"""Say when a checkpoint is due inside an epoch, with one answer for all processes."""

import time
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

_BATCHES_BETWEEN_AGREEMENTS = 8
"""Agreeing leaves the devices idle for a moment, so several processes do it only this often."""


class SaveTimer:
    """A countdown to the next checkpoint."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def is_due(self, batches_done: int, running_step: Any) -> bool:
        """Tell whether it is time for a checkpoint, by the first process's clock.

        Every process must ask after the same batches.
        """
        is_late = time.monotonic() >= self._deadline
        if jax.process_count() == 1:
            return is_late
        if batches_done % _BATCHES_BETWEEN_AGREEMENTS:
            return False
        # Two programs' collectives, in flight together, could start in another order on each host.
        jax.block_until_ready(running_step)
        return bool(multihost_utils.broadcast_one_to_all(np.int32(is_late)))
