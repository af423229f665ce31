"""`System`, the interface through which the decoders, the scorers and training use a transition
system, with the `State` and `Move` that it works on.

- A move is a transition. Moves are numbered, and the legal ones depend on the state.
- The capacity is the most words that a state's arrays can hold. It is fixed at compile time.
- A slot is an index into an array over words. Slot 0 is ROOT, slots 1 to `capacity` are the words,
  and the last slot is a spare one for NO_WORD.
- The context is the few words, such as the top of the stack, from which a state is scored.
- `gold` is the correct head of each word, by slot. `gold_heads` is the same without ROOT's slot and
  the spare one.
- An oracle names the moves that lead to the gold tree. A static one needs all earlier moves to have
  been correct. A dynamic one works in any state.
- Kept arcs are arcs that a user gives, and that the parse must contain.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.errors import SwiftjaxError

# Index -1 wraps to the spare slot, so reading or writing NO_WORD never touches a real word.
ROOT = 0
NO_WORD = -1

# The kinds of move. An illegal move becomes NOTHING, a no-op. `System.own_moves` adds more kinds.
SHIFT, LEFT_ARC, RIGHT_ARC, REDUCE, NOTHING = range(5)
KIND_NAMES = ("SHIFT", "LARC", "RARC", "REDUCE", "NOTHING")

Scalar = Int[Array, ""]
Flag = Bool[Array, ""]
MoveScores = Float[Array, "*states moves labels"]
"""A score for each move with each dependency label. Higher is better."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Move:
    """The description of one move or, with leading axes, of many.

    A move that builds no arc has NO_WORD as its head and its dependent.
    """

    legal: Bool[Array, "*moves"]
    kind: Int[Array, "*moves"]
    """SHIFT, LEFT_ARC, RIGHT_ARC, REDUCE, NOTHING, or a value from `System.kind`."""
    head: Int[Array, "*moves"]
    dependent: Int[Array, "*moves"]
    k: Int[Array, "*moves"]
    """The number in LArc[k] and RArc[k], or 0 for a move that takes none."""
    before: Int[ArrayLike, "*moves"] = NO_WORD
    after: Int[ArrayLike, "*moves"] = NO_WORD
    """The words just before and after those that the move acts on, if `scores_neighbours`."""
    index: Int[ArrayLike, "*moves"] = 0
    """The move's number, which `System` fills in."""

    @classmethod
    def of(
        cls,
        kind: ArrayLike,
        legal: ArrayLike,
        head: ArrayLike = NO_WORD,
        dependent: ArrayLike = NO_WORD,
        k: ArrayLike = 0,
        before: ArrayLike = NO_WORD,
        after: ArrayLike = NO_WORD,
    ) -> Self:
        """Build a move, converting its fields to JAX arrays."""
        numbers = (kind, head, dependent, k, before, after, 0)
        return cls(jnp.asarray(legal, bool), *(jnp.asarray(value, jnp.int32) for value in numbers))

    @property
    def is_arc(self) -> Bool[Array, "*moves"]:
        """Whether the move builds an arc. A system's own kind does if it names both words."""
        is_own = (self.kind > NOTHING) & (self.head != NO_WORD) & (self.dependent != NO_WORD)
        return (self.kind == LEFT_ARC) | (self.kind == RIGHT_ARC) | is_own


def choose(index: Scalar, *moves: Move) -> Move:
    """Return moves[index]. The last move stands for every higher index too."""
    chosen = moves[-1]
    for number, move in enumerate(moves[:-1]):
        chosen = _where(index == number, move, chosen)
    return chosen


def last_marked(marks: Bool[Array, " moves"]) -> Scalar:
    """Return the index of the last true entry, or -1 if there is none."""
    return jnp.where(marks, jnp.arange(len(marks)), -1).max()


def _where(condition: Flag, if_true: Move, if_false: Move) -> Move:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """A parser state (a configuration). Each system adds its own fields to these."""

    length: Scalar
    """The number of words in the sentence, not counting ROOT."""
    heads: Int[Array, " slots"]
    """heads[i] is the head of word i, or NO_WORD while it has none."""
    labels: Int[Array, " slots"]
    """labels[i] is the number of the label on word i's arc, or 0 while it has no head."""

    @property
    def capacity(self) -> int:
        """The most words that the arrays can hold."""
        return self.heads.shape[-1] - 2


StateT = TypeVar("StateT", bound=State)


@dataclass(frozen=True)
class System(ABC, Generic[StateT]):
    """A transition system: pure functions of one state, which all work under `jit` and `vmap`.

    Moves are numbered from 0. A system is hashable, so it can be a static argument of `jit`.
    """

    own_moves: ClassVar[tuple[str, ...]] = ()
    """The names of any kinds of move beyond the standard ones, such as "SWAP"."""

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
        """Return the state after a legal move, but leave the recording of its arc to `make`.

        A move of the kind NOTHING must change nothing.
        """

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
        """The oracle: mark which of `moves`, which are all the state's moves, lead to `gold`."""

    @property
    def kind_names(self) -> tuple[str, ...]:
        """The name of each kind of move, indexed by `Move.kind`."""
        return (*KIND_NAMES, *self.own_moves)

    def kind(self, name: str) -> int:
        """Return the `kind` of a move in `own_moves`."""
        return len(KIND_NAMES) + self.own_moves.index(name)

    def prepare_gold(self, gold: Int[Array, " slots"]) -> Any:
        """Precompute what the oracle needs to know about a gold tree.

        `correct` and `preferred` get the result as their `gold`. By default it is `gold` itself.
        """
        return gold

    @property
    def scores_pairs(self) -> bool:
        """Whether a scorer must look at each arc's head and dependent, besides the context."""
        return False

    @property
    def scores_neighbours(self) -> bool:
        """Whether a scorer must also look at `Move.before` and `Move.after`.

        They matter where a move can apply far from the context, as in easy-first.
        """
        return False

    @property
    def has_set_oracle(self) -> bool:
        """Whether `correct` may mark several moves. Training then takes the best-scoring one."""
        return False

    @property
    def has_dynamic_oracle(self) -> bool:
        """Whether the system implements `reachable`, which `costs` needs."""
        return type(self).reachable is not System.reachable

    @property
    def can_keep_arcs(self) -> bool:
        """Whether the system implements `can_keep`, which `keeps` needs."""
        return type(self).can_keep is not System.can_keep

    @property
    def is_projective(self) -> bool:
        """Whether arcs never cross. Only then can pseudo-projective lifting be used."""
        return True

    def reachable(self, state: StateT, gold: Int[Array, " slots"]) -> Scalar:
        """Return the most gold arcs that a parse from this state can end with.

        Implement it to give the system a dynamic oracle.
        """
        raise SwiftjaxError(f"{type(self).__name__} has no dynamic oracle")

    def can_keep(self, state: StateT, kept: Int[Array, " slots"]) -> Flag:
        """Tell whether a parse from this state can end with all the `kept` arcs.

        `kept` holds some of a projective tree's heads, and NO_WORD for the other words. Implement
        it to let users fix arcs in advance.
        """
        raise SwiftjaxError(f"{type(self).__name__} cannot keep given arcs")

    def preferred(self, state: StateT, moves: Move, gold: Int[Array, " slots"]) -> Scalar:
        """Return the index of one correct legal move, by default the last, or -1 if none is."""
        return last_marked(self.correct(state, moves, gold) & moves.legal)

    def moves_at_once(self, capacity: int) -> int:
        """Return how many moves to score in one call. It changes only the speed."""
        return min(self.move_count(capacity), 4)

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
        return jax.vmap(lambda index: self.checked_move(state, index))(indices)

    def legal(self, state: StateT) -> Bool[Array, " moves"]:
        """Mark the legal moves."""
        return self.moves(state).legal

    def step(self, state: StateT, index: ArrayLike, label: ArrayLike = 0) -> StateT:
        """Return the state after move number `index`. An illegal move changes nothing."""
        return self.make(state, self.checked_move(state, jnp.asarray(index)), label)

    def make(self, state: StateT, move: Move, label: ArrayLike = 0) -> StateT:
        """Return the state after a move from `checked_move`, with its arc and label recorded."""
        state = self.advance(state, move)
        return replace(
            state,
            heads=state.heads.at[move.dependent].set(move.head),
            labels=state.labels.at[move.dependent].set(
                jnp.where(move.is_arc, label, 0).astype(state.labels.dtype)
            ),
        )

    def oracle(
        self, state: StateT, gold_heads: Int[ArrayLike, " capacity"]
    ) -> Bool[Array, " moves"]:
        """Mark the correct moves, given one gold head per word. A static oracle marks one."""
        moves = self.moves(state)
        return self.correct(state, moves, self.prepared(state, gold_heads)) & moves.legal

    def oracle_move(self, state: StateT, gold_heads: Int[ArrayLike, " capacity"]) -> Scalar:
        """Return the index of one correct move, always the same one, or -1 if there is none."""
        return self.preferred(state, self.moves(state), self.prepared(state, gold_heads))

    def prepared(self, state: StateT, gold_heads: Int[ArrayLike, " capacity"]) -> Any:
        """Lay out one gold head per word by slot, and return `prepare_gold` of that."""
        return self.prepare_gold(_by_slot(state, gold_heads))

    def followed(self, length: ArrayLike, gold_heads: Int[ArrayLike, " capacity"]) -> StateT:
        """Follow the oracle from the first state until it has no move, and return that state."""
        (capacity,) = jnp.shape(gold_heads)
        first = self.init(length, capacity)
        gold = self.prepared(first, gold_heads)

        def follow(loop: tuple[StateT, Scalar, Flag]) -> tuple[StateT, Scalar, Flag]:
            state, steps, _ = loop
            index = self.preferred(state, self.moves(state), gold)
            goes_on = (index >= 0) & (steps < self.step_limit(capacity))
            return self.step(state, index), steps + 1, goes_on

        start = first, jnp.asarray(0), jnp.asarray(True)
        return lax.while_loop(lambda loop: loop[2], follow, start)[0]

    def derives(self, length: ArrayLike, gold_heads: Int[ArrayLike, " capacity"]) -> Flag:
        """Tell whether the oracle can build a tree."""
        last = self.followed(length, gold_heads)
        return self.is_final(last) & (last.heads == _by_slot(last, gold_heads))[1:-1].all()

    def costs(
        self,
        state: StateT,
        gold_heads: Int[ArrayLike, " capacity"],
        indices: Int[Array, " moves"] | None = None,
    ) -> Int[Array, " moves"]:
        """The dynamic oracle: count the gold arcs that each move would make unreachable.

        The gold tree must be projective. Only the costs of legal moves have a meaning.
        """
        gold = _by_slot(state, gold_heads)
        after = jax.vmap(lambda move: self.reachable(self.make(state, move), gold))
        return self.reachable(state, gold) - after(self.moves(state, indices))

    def keeps(
        self,
        state: StateT,
        kept_heads: Int[ArrayLike, " capacity"],
        indices: Int[Array, " moves"] | None = None,
    ) -> Bool[Array, " moves"]:
        """Mark the legal moves after which all of `kept_heads` can still be built.

        A word whose entry is NO_WORD may take any head.
        """
        kept, moves = _by_slot(state, kept_heads), self.moves(state, indices)
        after = jax.vmap(lambda move: self.can_keep(self.make(state, move), kept))
        return moves.legal & after(moves)

    def checked_move(self, state: StateT, index: Scalar) -> Move:
        """Describe move number `index`, as NOTHING if it is illegal or out of range."""
        move = self.move(state, index)
        exists = (index >= 0) & (index < self.move_count(state.capacity))
        return replace(
            _where(move.legal & exists, move, Move.of(NOTHING, legal=False)), index=index
        )


def _by_slot(state: State, gold_heads: Int[ArrayLike, " capacity"]) -> Int[Array, " slots"]:
    """Lay out one head per word like `State.heads`, with NO_WORD outside the sentence."""
    is_word = jnp.arange(state.capacity) < state.length
    return jnp.pad(jnp.where(is_word, gold_heads, NO_WORD), 1, constant_values=NO_WORD)
