"""Data augmentation for the splitter: random changes to a treebank's punctuation and spacing.

They keep the splitter from learning one treebank's quirks.
"""

import random
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, pairwise
from string import ascii_uppercase, digits

from swiftjax.splitter.gold_text import GoldParagraph, GoldToken

Tokens = list[GoldToken]

_LONGEST_PARAGRAPH = 40
"""The most sentences in a paragraph. A treebank with longer ones has not marked them all."""
_CLOSING = frozenset(".,;:!?…)]")


def short_paragraphs(paragraphs: Sequence[GoldParagraph]) -> list[GoldParagraph]:
    """Return the paragraphs cut into runs of at most `_LONGEST_PARAGRAPH` sentences."""
    return [
        paragraph[start : start + _LONGEST_PARAGRAPH]
        for paragraph in paragraphs
        for start in range(0, len(paragraph), _LONGEST_PARAGRAPH)
    ]


class Variants:
    """Makes random variants of a treebank's paragraphs.

    The initials and ellipses that it inserts are tokenized as that treebank tokenizes its own.
    """

    def __init__(self, paragraphs: Sequence[GoldParagraph], rng: random.Random) -> None:
        self._rng = rng
        pairs = [pair for sentence in chain(*paragraphs) for pair in pairwise(sentence)]
        self.has_few_spaces = sum(token.space_after for token, _ in pairs) < 0.3 * len(pairs)
        self._capitals = [token.form[0] for token, _ in pairs if token.form[0].isupper()]
        self._known = {token.form.lower() for pair in pairs for token in pair}
        self._names = [
            following.form
            for token, following in pairs
            if token.form.islower() and _is_name(following)
        ]
        seen = Counter(
            (_shape(token.form), following.form == "." and not token.space_after)
            for token, following in pairs
        )
        self._cuts_initials = seen["X", True] > seen["X.", False]
        self._cuts_dots = seen[".", True] > seen["...", False]

    def of(self, paragraph: GoldParagraph) -> Iterator[GoldParagraph]:
        """Yield a variant of a paragraph, cut into shorter ones if it has `_LONGEST_PARAGRAPH`
        sentences.
        """
        rng = self._rng
        sentences = [*map(self._varied, paragraph)]
        if len(sentences) < _LONGEST_PARAGRAPH:
            yield sentences
            return
        while sentences:
            count = rng.randint(1, 12)
            yield sentences[:count]
            del sentences[:count]

    def _varied(self, tokens: Tokens) -> Tokens:
        """Apply each change to a sentence with its own probability, and vary the space after it."""
        rng = self._rng
        for rate, change in (
            (0.08, self._with_false_stop),
            (0.1, self._with_title),
            (0.08, self._with_aside),
            (0.03, self._quoted),
            (0.04 * self.has_few_spaces, self._as_speech),
            (0.2, _with_other_quotes),
            (0.2, _closed_up),
            (0.04, self._with_code),
            (0.1 * self.has_few_spaces, self._with_latin_names),
            (0.15 * self.has_few_spaces, _with_narrow_signs),
        ):
            tokens = change(tokens) if rng.random() < rate else tokens
        if not unicodedata.category(tokens[-1].form[-1]).startswith("P"):
            return tokens
        is_glued = rng.random() < (0.5 if self.has_few_spaces else 0.01)
        has_space = not is_glued and (self.has_few_spaces or tokens[-1].space_after)
        return [*tokens[:-1], tokens[-1]._replace(space_after=has_space)]

    def _with_false_stop(self, tokens: Tokens) -> Tokens:
        """Insert a decimal number, an ellipsis or an initial.

        A small treebank has too few full stops that end no sentence.
        """
        rng = self._rng
        places = [
            place
            for place, (token, following) in enumerate(pairwise(tokens), 1)
            if token.space_after and token.form[-1].isalpha() and following.form[0].isalpha()
        ]
        if not (places and self._capitals):
            return tokens
        place = rng.choice(places)
        before, after = tokens[:place], tokens[place:]
        draw = rng.random()
        if draw < 0.2:
            number = f"{rng.randint(1, 99)}{rng.choice('.,')}{rng.randint(0, 999)}"
            return [*before, GoldToken(number), *after]
        if draw < 0.5 and after[0].form.islower():
            before[-1] = before[-1]._replace(space_after=rng.random() < 0.3)
            return [*before, *_glued("..." if self._cuts_dots else ["..."]), *after]
        return [*before, *self._with_stop(rng.choice(self._capitals)), *after]

    def _with_title(self, tokens: Tokens) -> Tokens:
        """Insert an initial or a made-up abbreviation before a name, as in `W. Bush` and `Dr.
        Baxa`.
        """
        rng = self._rng
        places = [
            place
            for place, token in enumerate(tokens)
            if _is_name(token) and (tokens[place - 1].space_after if place else rng.random() < 0.1)
        ]
        if not (places and self._names):
            return tokens
        name, place = rng.choice(self._names), rng.choice(places)
        title = name[0] + "".join(rng.sample(name[1:], rng.choice((0, 0, 1, 1, 2))))
        # Avoid real words, since one of those with a full stop may well end a sentence.
        title = name[0] if title.lower() in self._known else title
        return [*tokens[:place], *self._with_stop(title), *tokens[place:]]

    def _with_code(self, tokens: Tokens) -> Tokens:
        """Put a code of capitals and digits, such as `MP3`, in place of a word."""
        rng = self._rng
        shape = rng.choice(["Ad", "AAd", "AAd", "AAAd", "Add", "AdA", "AAdd"])
        code = "".join(rng.choice(digits if sign == "d" else ascii_uppercase) for sign in shape)
        return self._with_word_replaced(tokens, [code])

    def _with_latin_names(self, tokens: Tokens) -> Tokens:
        """Put a made-up name of one to three words in Latin letters in place of a word."""
        rng = self._rng
        sizes = (rng.randint(2, 8) for _ in range(rng.randint(1, 3)))
        names = ["".join(rng.choices(ascii_uppercase, k=size)).title() for size in sizes]
        return self._with_word_replaced(tokens, names)

    def _with_word_replaced(self, tokens: Tokens, words: Sequence[str]) -> Tokens:
        """Replace a word, between neighbours that a reader could tell from the new words."""

        def is_apart(left: GoldToken, neighbour: GoldToken) -> bool:
            return left.space_after or (self.has_few_spaces and not neighbour.form.isascii())

        places = [
            place
            for place, token in enumerate(tokens[1:-1], 1)
            if token.form.isalpha() and len(token.form) > 1
            if is_apart(tokens[place - 1], tokens[place - 1]) and is_apart(token, tokens[place + 1])
        ]
        if not places:
            return tokens
        place = self._rng.choice(places)
        new = [*map(GoldToken, words[:-1]), GoldToken(words[-1], tokens[place].space_after)]
        return [*tokens[:place], *new, *tokens[place + 1 :]]

    def _as_speech(self, tokens: Tokens) -> Tokens:
        """Quote all of a sentence but its first words, with the closing quote after its stop."""
        place = self._rng.randint(2, 5)
        if len(tokens) <= place + 2:
            return tokens
        colon, opening, closing = (
            GoldToken(sign, False) for sign in self._rng.choice(["：“”", "：「」"])
        )
        return [*tokens[:place], colon, opening, *tokens[place:], closing]

    def _with_stop(self, word: str) -> Tokens:
        """Return the tokens of an abbreviation with its full stop."""
        return _glued([word, "."] if self._cuts_initials else [word + "."])

    def _with_aside(self, tokens: Tokens) -> Tokens:
        """Put brackets or quotes around a random span inside the sentence."""
        places = [
            place
            for place, (token, following) in enumerate(pairwise(tokens), 1)
            if token.space_after and following.form[0].isalnum()
        ]
        if len(places) < 2:
            return tokens
        start, end = sorted(self._rng.sample(places, 2))
        return [*tokens[:start], *self._quoted(tokens[start:end]), *tokens[end:]]

    def _quoted(self, tokens: Tokens) -> Tokens:
        """Put a random pair of quotes or brackets around the tokens."""
        opening, closing = list(self._rng.choice(['""', "''", "“”", "()", "«»"]))
        *body, last = tokens
        return [
            GoldToken(opening, False),
            *body,
            last._replace(space_after=False),
            GoldToken(closing),
        ]


def _is_name(token: GoldToken) -> bool:
    """Tell whether a token looks like a name: capitalised, and of four letters or more."""
    return len(token.form) > 3 and token.form.istitle() and token.form.isalpha()


def _shape(form: str) -> str:
    """Return a form with its initial capital, if it has one, replaced by `X`."""
    return "X" + form[1:] if form[0].isupper() else form


def _glued(forms: Sequence[str]) -> Tokens:
    """Return tokens with no spaces between them, and a space after the last."""
    return [GoldToken(form, place == len(forms)) for place, form in enumerate(forms, 1)]


def _with_other_quotes(tokens: Tokens) -> Tokens:
    """Turn straight double quotes into curly ones, and curly ones into straight ones."""
    curly = cycle("“”")
    return [
        token._replace(form=next(curly) if token.form == '"' else '"')
        if token.form in ('"', "“", "”")
        else token
        for token in tokens
    ]


def _with_narrow_signs(tokens: Tokens) -> Tokens:
    """Turn full-width punctuation into ASCII. Some full stops become `?` or `!`, which are rare."""
    stop = "。?!？！"[len(tokens) % 5]
    signs = str.maketrans("，？！：；（）。", f",?!:;(){stop}")
    return [token._replace(form=token.form.translate(signs)) for token in tokens]


def _closed_up(tokens: Tokens) -> Tokens:
    """Remove the spaces after opening brackets and before closing punctuation.

    Some treebanks set all punctuation apart, which no writer does.
    """
    return [
        token._replace(space_after=False)
        if token.form in ("(", "[") or (following.form in _CLOSING and token.form[-1].isalnum())
        else token
        for token, following in pairwise(tokens)
    ] + tokens[-1:]
