"""Figure 2 of the paper and our single-root rules in plain Python, sharing nothing with the package."""

from itertools import pairwise
from typing import NamedTuple


class State(NamedTuple):
    stack: tuple
    buffer: tuple
    arcs: dict  # From dependent to head.


def start(length, system=None):
    if system == "easy-first":
        return State(tuple(range(length + 1)), (), {})
    return State((0,), tuple(range(1, length + 1)), {})


def successors(system, state):
    """Map each legal move's index to (the next state, its arc or None)."""
    stack, buffer, arcs = state
    found = {}

    def add(index, stack, buffer, head=None, dependent=None):
        is_arc = head is not None
        new_arcs = arcs | {dependent: head} if is_arc else arcs
        found[index] = State(stack, buffer, new_arcs), (head, dependent) if is_arc else None

    if system == "easy-first":  # From the left, with indices of no meaning.
        for left, right in pairwise(stack):
            for head, word in ((right, left), (left, right)):
                if word and (head or len(stack) == 2):
                    add(len(found), tuple(one for one in stack if one != word), (), head, word)
        return found

    if system in ("asd", "ah"):
        if buffer:
            add(0, (*stack, buffer[0]), buffer[1:])
        if system == "asd" and len(stack) > 2:
            add(1, (*stack[:-2], stack[-1]), buffer, stack[-1], stack[-2])
        if system == "ah" and buffer and len(stack) > 1:
            add(1, stack[:-1], buffer, buffer[0], stack[-1])
        if len(stack) > 2 or (len(stack) == 2 and not buffer):
            add(2, stack[:-1], buffer, stack[-2], stack[-1])
        return found

    if not buffer:
        return found
    front, rest = buffer[0], buffer[1:]
    if rest:
        add(0, (*stack, front), rest)
    for k in range(1, len(stack) + 1 if system == "asw" else 2):
        kept, popped = stack[: len(stack) - k + 1], stack[len(stack) - k + 1 :]
        if not all(arcs.get(word) for word in popped):  # Headless, or ROOT's child.
            break
        if kept[-1] != 0 and kept[-1] not in arcs:
            add(1, kept[:-1], buffer, front, kept[-1])
        if rest or all(word in arcs for word in stack[1:]):
            add(1 + k, (*kept, front), rest, kept[-1], front)
    if system != "asw" and arcs.get(stack[-1]):
        add(3, stack[:-1], buffer)
    return found


def heads(state, length):
    return [state.arcs.get(word, -1) for word in range(1, length + 1)]


def most_gold_arcs(system, state, gold):
    """By brute force, the most arcs of the gold tree that a parse from this state ends with."""
    ahead = [most_gold_arcs(system, after, gold) for after, _ in successors(system, state).values()]
    return max(ahead, default=sum(gold[word - 1] == head for word, head in state.arcs.items()))
