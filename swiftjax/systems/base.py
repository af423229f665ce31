"""What a transition system must tell the decoders, the scorers and training."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int

# Words count from 1. An array over words has capacity + 2 slots: ROOT, the words, and a spare one
# that index -1 wraps to. So reading or writing NO_WORD never touches a real word.
ROOT = 0
NO_WORD = -1

# The kinds of move. NOTHING is what an illegal move turns into.
SHIFT, LEFT_ARC, RIGHT_ARC, REDUCE, NOTHING = range(5)
KIND_NAMES = ("SHIFT", "LARC", "RARC", "REDUCE", "NOTHING")

Scalar = Int[Array, ""]
Flag = Bool[Array, ""]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Move:
    """One move or, with leading axes, many. A move that builds no arc joins NO_WORD to NO_WORD."""

    legal: Bool[Array, "*moves"]
    kind: Int[Array, "*moves"]
    head: Int[Array, "*moves"]
    dependent: Int[Array, "*moves"]
    k: Int[Array, "*moves"]
    """The number in LArc[k] and RArc[k], or 0 for a move that takes none."""

    @classmethod
    def of(
        cls,
        kind: int,
        legal: ArrayLike,
        head: ArrayLike = NO_WORD,
        dependent: ArrayLike = NO_WORD,
        k: ArrayLike = 0,
    ) -> Self:
        numbers = (jnp.asarray(value, jnp.int32) for value in (kind, head, dependent, k))
        return cls(jnp.asarray(legal, bool), *numbers)

    @property
    def is_arc(self) -> Bool[Array, "*moves"]:
        return (self.kind == LEFT_ARC) | (self.kind == RIGHT_ARC)


def choose(index: Scalar, *moves: Move) -> Move:
    """Return moves[index]. The last move stands for every higher index too."""
    chosen = moves[-1]
    for number, move in enumerate(moves[:-1]):
        chosen = _where(index == number, move, chosen)
    return chosen


def _where(condition: Flag, if_true: Move, if_false: Move) -> Move:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """The fields that every system's state has."""

    length: Scalar
    heads: Int[Array, " slots"]
    """heads[i] is the head of word i, or NO_WORD while it has none."""
    labels: Int[Array, " slots"]

    @property
    def capacity(self) -> int:
        return self.heads.shape[-1] - 2


StateT = TypeVar("StateT", bound=State)


@dataclass(frozen=True)
class System(ABC, Generic[StateT]):
    """Pure functions of one state, which all work under `jit` and `vmap`.

    Moves are numbered from 0. A system is hashable, so it can be a static argument of `jit`.
    """

    @abstractmethod
    def init(self, length: ArrayLike, capacity: int) -> StateT:
        """Return the first state for `length` words, in arrays with room for `capacity`."""

    @abstractmethod
    def move_count(self, capacity: int) -> int:
        """Return how many moves there are, legal or not."""

    @abstractmethod
    def move(self, state: StateT, index: Scalar) -> Move:
        """Describe a move in this state. `index` is below `move_count`."""

    @abstractmethod
    def advance(self, state: StateT, move: Move) -> StateT:
        """Do all of a legal move except recording its arc. NOTHING must change nothing."""

    @abstractmethod
    def is_final(self, state: StateT) -> Flag:
        """Tell whether the tree is complete. A final state has no legal move."""

    @abstractmethod
    def context(self, state: StateT) -> Int[Array, " context"]:
        """Return the words that a scorer should look at, with NO_WORD in empty places."""

    @abstractmethod
    def correct(
        self, state: StateT, moves: Move, gold: Int[Array, " slots"]
    ) -> Bool[Array, " moves"]:
        """Mark which of all the `moves` lead to `gold`, which is laid out like `state.heads`."""

    @property
    def scores_pairs(self) -> bool:
        """Whether arcs must be told apart by the words they join, the context not being enough."""
        return False

    def move_bound(self, state: StateT) -> Scalar:
        """Return a number above every legal move's index. Decoders score no further than this."""
        return jnp.asarray(self.move_count(state.capacity))

    def step_limit(self, capacity: int) -> int:
        """Return the most moves that a parse can take."""
        return 2 * capacity

    def moves(self, state: StateT, indices: Int[Array, " moves"] | None = None) -> Move:
        """Describe several moves, by default all. Indices out of range are illegal."""
        if indices is None:
            indices = jnp.arange(self.move_count(state.capacity))
        return jax.vmap(lambda index: self._checked_move(state, index))(indices)

    def legal(self, state: StateT) -> Bool[Array, " moves"]:
        """Mark the legal moves."""
        return self.moves(state).legal

    def step(self, state: StateT, index: ArrayLike, label: ArrayLike = 0) -> StateT:
        """Make a move. An illegal one, as any is in a final state, changes nothing."""
        move = self._checked_move(state, jnp.asarray(index))
        state = self.advance(state, move)
        return replace(
            state,
            heads=state.heads.at[move.dependent].set(move.head),
            labels=state.labels.at[move.dependent].set(jnp.where(move.is_arc, label, 0)),
        )

    def oracle(
        self, state: StateT, gold_heads: Int[ArrayLike, " capacity"]
    ) -> Bool[Array, " moves"]:
        """Mark the correct moves, given one gold head per word. A static oracle marks one."""
        is_word = jnp.arange(state.capacity) < state.length
        gold = jnp.pad(jnp.where(is_word, gold_heads, NO_WORD), 1, constant_values=NO_WORD)
        moves = self.moves(state)
        return self.correct(state, moves, gold) & moves.legal

    def _checked_move(self, state: StateT, index: Scalar) -> Move:
        move = self.move(state, index)
        exists = (index >= 0) & (index < self.move_count(state.capacity))
        return _where(move.legal & exists, move, Move.of(NOTHING, legal=False))
