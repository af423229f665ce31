"""Find the sentences of a paragraph with nupunkt, and their words with syntok.

syntok cuts at a few places where UD's English treebanks do not, and the other way about. The two
patterns here, which come from its mistakes on EWT's training text, mend that.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import nupunkt
import regex
from syntok.tokenizer import Tokenizer

Span = tuple[int, int]

_LONGEST_PIECE = 500
"""A longer run with no space is one word. It is no prose, and the patterns would be slow on it."""
_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|Jr|Sr|St|Mt|Ft|Gen|Col|Lt|Capt|Sgt|Sen|Rep|Gov|Rev|Inc|Corp|Co|Ltd|Ave|Blvd"
    "|Jan|Feb|Mar|Apr|Aug|Sep|Sept|Oct|Nov|Dec|etc|vs|eg|ie|approx|ext"
    "|Jun|Jul|Maj|Messrs|Dept|Univ|Rd|Fig|fig|Figs|Eq|Sec|Vol|vol|pp|cf|viz|al|Bros|Hon|Pres"
)
_ONE_WORD = regex.compile(
    "|".join(
        [
            r"(?:https?://|www\.|mailto:)[^<>\"]*[\w/=#]",
            r"\w[\w.%+-]*@\w[\w.-]*\w",
            rf"\b(?:{_ABBREVIATIONS}|\p{{Lu}}|(?:\p{{L}}\.)+\p{{L}})\.(?![.\w])",
            r"(?i:\b(?:e|non|anti|re|co|ex|pre|post|mid|semi|multi|over|counter|mis)-)[\p{L}\p{M}]+",
            r"[\p{L}\p{M}]+?(?=(?i:n['’]t|(?<=can)not)\b)|[\p{L}\p{M}]+",
            r"[:;=]-?[()DP](?!\w)",
            r"[.!?]{2,}|([-*=_~<>+$/])\1+",
        ]
    )
)
_CUT = regex.compile(
    r"(?i)(?<=\bcan)(?=not\b)|(?<=\b(?:gon|wan))(?=na\b)|(?<=\bgot)(?=ta\b)"
    r"|(?<=\b(?:do|does|did|is|was|are|wo|ca|would|could|should|have))(?=nt\b)|(?<=\w)(?=n['’]t\b)"
    r"|(?<=\p{L}{2})/(?=\p{L}{2})|(?<=(?<![\d-])\d{1,4})-(?=\d{1,4}(?![\d-]))"
    r"|(?<=\d)(?=(?:[ap]m|k|m|mm|ft|lbs?)\b)|\.{2,}|-{2,}"
)
_LONG_RUN = re.compile(r"(?<!\S)\S{80,}(?=\S{20})")
_PIECE = re.compile(r"\S+")
SYNTOK = Tokenizer(emit_hyphen_or_underscore_sep=True, replace_not_contraction=False)


def _sentence_splitter() -> nupunkt.PunktSentenceTokenizer:
    """Its model is from legal citations, where `fish.` and `me.` are abbreviations. Those go."""
    splitter, ours = nupunkt.load_default_model(), _ABBREVIATIONS.lower().split("|")
    for word in list(splitter.abbreviations):
        if len(word) > 1 and "." not in word:
            splitter.remove_abbreviation(word)
    splitter.add_abbreviations(ours)
    return splitter


SPLITTER = _sentence_splitter()


def split_sentences(paragraph: str) -> Iterator[list[Span]]:
    """Yield the places of each sentence's words. Every character but a space is in just one."""
    # nupunkt takes quadratic time on a long run with no space, so it sees only the end of one.
    tamed = _LONG_RUN.sub(lambda run: "x" * len(run[0]), paragraph)
    starts = {start for start, _ in SPLITTER.span_tokenize(tamed)}
    for start, end in pairwise(sorted({0, *starts, len(paragraph)})):
        if words := split_words(paragraph, start, end):
            yield words


def split_words(text: str, start: int, end: int) -> list[Span]:
    words: list[Span] = []
    for piece in _PIECE.finditer(text, start, end):
        at, stop = piece.span()
        if stop - at > _LONGEST_PIECE:
            words.append((at, stop))
        else:
            words += [(at + a, at + b) for a, b in cut_piece(piece[0])]
    if words:
        first, last = words[-1]
        # An abbreviation gives up its full stop to the sentence that it ends.
        if last - first > 1 and text[last - 1] == "." and text[last - 2].isalpha():
            words[-1:] = [(first, last - 1), (last - 1, last)]
    return words


@lru_cache(2**16)
def cut_piece(piece: str) -> tuple[Span, ...]:
    if piece.isalpha() and not _CUT.search(piece):
        return ((0, len(piece)),)
    cuts = {token.offset for token in SYNTOK.tokenize(piece)}
    cuts.update(place for match in _CUT.finditer(piece) for place in match.span())
    for match in _ONE_WORD.finditer(piece):
        if not (match[0].isalpha() and _CUT.search(match[0])):
            cuts.difference_update(range(match.start() + 1, match.end()))
    # A mark belongs to the character before it.
    cuts = {cut for cut in cuts if not regex.match(r"[\p{M}\u200d]", piece, pos=cut)}
    return tuple(pairwise(sorted({0, *cuts, len(piece)})))
