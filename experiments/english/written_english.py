"""Data augmentation for the English splitter: things that people write and that are rare in EWT.

Random edits add abbreviations, contractions, dashes, footnote marks, list markers and the like.
Each edit takes a sentence's tokens and returns new ones. In the strings here, `|` separates two
tokens that have no space between them.
"""

import random
import re
import string
from collections.abc import Callable
from itertools import pairwise

import reporters_db

from swiftjax.splitter.gold_text import GoldParagraph, GoldToken
from swiftjax.splitter.variants import Tokens

_EDITED_SHARE = 0.4
"""The share of sentences that get an edit."""

_NAMES = """Ann Lee Shaw Tom Maria Chen Patel Okafor Jones Miller Ivanov Silva Kim Hart Ruth Omar
Nora Webb Diaz Fox Leeds Paris York Dover Oslo Lima Boston Kyoto Smith Brown Taylor Anna""".split()
_TITLES = """Mr Mrs Ms Mx Dr Prof Rev Fr Sr St Mt Ft Gen Col Lt Maj Capt Cpl Sgt Adm Sen Rep Gov
Pres Hon Messrs Mme Supt Det Insp Cllr Amb Atty""".split()
_BEFORE_NUMBERS = """No Nos no Ch ch chap Fig fig Figs figs Vol vol vols p pp para Sec sec sect Art
Eq eq Ex ex Tab Pt pt Op op Ref ref Rm Apt Ste Bldg approx ca c est tel Tel ext ver v Ver Ep ep Jan
Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec max min col ll fol ed Rs App Thm""".split()
_ABBREVIATIONS = """Ph.D. PhD. M.Sc. B.Sc. B.A. M.A. M.D. LL.B. D.Phil. M.Phil. Ed.D. M.B.A. B.Eng.
U.S. U.K. U.N. E.U. U.S.A. D.C. N.Y. L.A. a.m. p.m. A.D. B.C. e.g. i.e. etc. vs. viz. cf. al. esp.
incl. excl. misc. dept. Dept. govt. Govt. Univ. Assn. Inc. Ltd. Corp. Co. Bros. Jr. Sr. Ave. Blvd.
Rd. St. Hwy. Calif. Mass. Fla. oz. lb. lbs. ft. sq. tsp. tbsp. hrs. mins. yrs. avg. Mon. Tues. Wed.
Thurs. Fri. Esq. ibid. resp. qty. pkg. natl. intl. asst. mgr.""".split()
_APOSTROPHES = """O'Hara O'Brien O'Neill O'Connor O'Shea O'Malley O'Toole O'Reilly O'Donnell D'Arcy
D'Angelo d'Artagnan L'Oréal N'Dour Hawai'i Qur'an Xi'an o'clock o'clock ma'am ma'am ne'er e'er o'er
rock'n'roll d'oeuvres d'état fo'c'sle 'em 'em 'til 'cause 'bout 'n' 'round""".split()
_CLITICS = """'s 's 'll 'd 've 're""".split()
_NEGATED = """do does did is was are were has have had would could should ca wo must need
might""".split()
_UNITS = """kg g mg km m cm mm ml l lb lbs oz ft mi mph kph kWh kW W V Hz MHz GHz KB MB GB TB px pt
am pm min hrs °C °F %""".split()
_LABELLED = """plan vitamin option grade type group block exhibit appendix size gate team room train
bus line route platform section class model point level table series hepatitis War""".split()
"""Nouns that a letter may follow, as in `plan B`."""
_ALSO_WORDS = "no no No art sec fig max min tab app ex sat sun".split()
"""Abbreviations that are ordinary words too, and so may end a sentence."""
_PUBLICATIONS = sorted(
    name
    for name in [*reporters_db.REPORTERS, *reporters_db.JOURNALS]
    if re.fullmatch(r"[A-Z][\w. ]+\.", name)
)
"""The abbreviated names of law reports and journals, from the Free Law Project."""
_SAYING = """asked said cried shouted replied whispered wondered yelled added demanded""".split()
_EMOJI = [*"🙂😂🍕🎉🔥🙏😍🚀✨", "👍🏽", "❤️", "👨\u200d👩", "🇫🇷"]
_SUPERSCRIPTS = "¹²³⁴⁵⁶⁷⁸⁹"
_POSSESSIVES = """my your his her our their""".split()
_PRESENT_VERBS = """is has was makes gives takes helps allows gets keeps puts needs shows says wants
comes means gave made took""".split()
_STOPS = (".", "!", "?")


def _phrase(text: str, space_after: bool = True) -> Tokens:
    """Return the tokens of a string in which a space or a `|` separates them."""
    pieces = re.findall(r"([^ |]+)([ |]?)", text)
    return [GoldToken(form, gap == " " if gap else space_after) for form, gap in pieces]


def _glued(token: GoldToken) -> GoldToken:
    """Return the token with no space after it."""
    return token._replace(space_after=False)


def _any_case(word: str, rng: random.Random) -> str:
    return rng.choices([word, word.lower(), word.upper()], [6, 1, 1])[0]


def _number(rng: random.Random) -> str:
    return str(rng.randint(1, rng.choice([9, 9, 30, 99, 999])))


def _code(rng: random.Random) -> str:
    """Return a random code of capitals and digits, such as K2M or MP3."""
    shape = rng.choice(["AdA", "Ad", "AAd", "AdAd", "AAAd", "Addd", "AAdAA", "Add", "AAddd"])
    return "".join(
        rng.choice(string.digits if kind == "d" else string.ascii_uppercase) for kind in shape
    )


def _formula(rng: random.Random) -> str:
    """Return a random number, comparison or reference, such as `1.5e-8`, `p|<|0.01` or `§|12`."""
    number, other = _number(rng), _number(rng)
    sign = rng.choice("<>=≤≥")
    exponent = rng.choice("eE") + rng.choice(["-", "-", "+", ""]) + str(rng.randint(1, 30))
    return rng.choice(
        [
            f"{number[0]}{rng.choice(['', f'.{other}'])}{exponent}",
            f"{rng.choice('pPnrtx')}|{sign}|{rng.choice(['0.0', '0.', '.', ''])}{number}",
            f"{rng.choice('pPnrtx')} {sign} {rng.choice(['0.0', '.', '.', ''])}{number}",
            f"{rng.choice('§§¶')}{rng.choice('| ')}{number}",
            f"{rng.choice(['US', 'US', 'A', 'C', 'HK', 'NZ'])}$|{number}",
            f"{rng.choice(_NAMES)}|{rng.choice('®™')}",
            f"{rng.choice(_NAMES)} {rng.choice(['v.', 'v.', 'vs.'])} {rng.choice(_NAMES)}",
        ]
    )


def _in_place_of_a_word(rng: random.Random) -> str:
    """Return a random phrase that is hard to tokenize, such as `Dr. Lee`, `Fig. 3` or `5|kg`."""
    name, other = rng.sample(_NAMES, 2)
    number = _number(rng)
    return rng.choice(
        [
            f"{_any_case(rng.choice(_TITLES), rng)}. {name}",
            f"{_any_case(rng.choice(_TITLES[:6]), rng)}. {name}",
            f"{rng.choice(_BEFORE_NUMBERS)}. {number}",
            f"{rng.choice(_BEFORE_NUMBERS[:12])}. {number}",
            f"{name} {rng.choice(string.ascii_uppercase)}. {other}",
            _any_case(rng.choice(_APOSTROPHES), rng),
            rng.choice(_APOSTROPHES),
            f"{rng.choice('OOOD')}'{name}",
            f"{rng.choice(_LABELLED)} {rng.choice(_BEFORE_NUMBERS[:5])}. {number}",
            rng.choice([f"'{rng.randint(2, 9)}0s", f"'{rng.randint(10, 99)}", f"19{number[0]}0s"]),
            f"{name}|{rng.choice('–––—')}|{other}",
            f"{number}|–|{_number(rng)}",
            f"{number}|{rng.choice(_UNITS)}",
            rng.choice(
                [f".{number}", f"{number}.{_number(rng)}|{rng.choice(_UNITS)}", f"{number} m²"]
            ),
            f"{rng.choice('€£¥₹')}|{number}",
            _code(rng),
            _formula(rng),
            _formula(rng),
            f"{rng.choice(['', f'{number} '])}{rng.choice(_PUBLICATIONS)} {_number(rng)}",
            rng.choice(
                [f"@{name}_{other}", f"#{name}{other}", f"{name}_{other}.pdf", f"{name}.org/a"]
            ),
        ]
    )


def _word_places(tokens: Tokens) -> list[int]:
    """Return the indices of the alphabetic words that no token touches, except the last token."""
    return [
        place
        for place, token in enumerate(tokens[:-1])
        if token.form.isalpha()
        and token.space_after
        and (not place or tokens[place - 1].space_after)
    ]


def _replace_word(tokens: Tokens, rng: random.Random) -> Tokens:
    """Replace a random word with a phrase from `_in_place_of_a_word`."""
    places = [place for place, token in enumerate(tokens) if token.form.isalpha()]
    places = [place for place in places if not place or tokens[place - 1].space_after]
    if not places:
        return tokens
    place = rng.choice(places)
    new = _phrase(_in_place_of_a_word(rng), tokens[place].space_after)
    return [*tokens[:place], *new, *tokens[place + 1 :]]


def _abbreviate(tokens: Tokens, rng: random.Random) -> Tokens:
    """Replace a word inside the sentence with an abbreviation that has a full stop."""
    places = _word_places(tokens)
    for place in rng.sample(places, len(places)):
        if place and tokens[place + 1].form.islower():
            return [*tokens[:place], GoldToken(rng.choice(_ABBREVIATIONS)), *tokens[place + 1 :]]
    return tokens


def _contract(tokens: Tokens, rng: random.Random) -> Tokens:
    """Replace a word with a contraction, such as `didn't`, which is a multiword token."""
    places = _word_places(tokens)
    if not places:
        return tokens
    place = rng.choice(places)
    host = rng.choice([tokens[place].form] * 3 + [f"O'{rng.choice(_NAMES)}"])
    words: tuple[str, ...] = rng.choice(
        [(host, rng.choice(_CLITICS)), (rng.choice(_NEGATED), "n't")]
    )
    if words[1] in ("n't", "'d", "'ll") and rng.random() < 0.25:
        words += ("'ve",)
    tokens = [*tokens[:place], GoldToken("".join(words), True, words), *tokens[place + 1 :]]
    return _shout(tokens, rng) if rng.random() < 0.3 else tokens


def _drop_g(tokens: Tokens, rng: random.Random) -> Tokens:
    """Write `-ing` as `-in'`."""
    return [
        token._replace(form=token.form[:-1] + "'")
        if token.form.endswith("ing") and len(token.form) > 4 and not token.words
        else token
        for token in tokens
    ]


def _spell_rightly(tokens: Tokens, rng: random.Random) -> Tokens:
    """Put in a correct use of `its`, `lets`, `wont` or the like, which is a single word.

    EWT has these mostly or only as typos for `it's`, `let's` and `won't`.
    """
    options = []
    for place in _word_places(tokens):
        before = tokens[place - 1].form.lower() if place else ""
        word = tokens[place].form
        if word.lower() in _POSSESSIVES or word.lower() == "the":
            options += [(place, "Its" if word.istitle() else "its")] * (2 if place else 20)
        elif word in _PRESENT_VERBS and before.isalpha():
            options += [(place, "lets")] * 2
        elif before in _POSSESSIVES and word.islower():
            options.append(
                (place, rng.choice(["wont", "wont", "cant", "id", "ill", "shell", "well"]))
            )
        elif before in ("is", "was", "are", "were") and word.islower():
            options.append((place, rng.choice(["wont to", "ill", "well", "wed"])))
    if not options:
        return tokens
    place, text = rng.choice(options)
    return [*tokens[:place], *_phrase(text), *tokens[place + 1 :]]


def _interrupt(tokens: Tokens, rng: random.Random) -> Tokens:
    """Put punctuation, an emoji or a citation between two words, most often with no spaces."""
    places = [place for place in _word_places(tokens) if tokens[place + 1].form.islower()]
    for place in sorted(rng.sample(places, min(len(places), rng.randint(1, 2))), reverse=True):
        sign = rng.choice([*"——–……:;,―", "--", "...", rng.choice(_EMOJI), f"[|{_number(rng)}|]"])
        before, after = rng.choice([(False, False)] * 3 + [(True, True), (False, True)])
        word = tokens[place]._replace(space_after=before)
        tokens = [*tokens[:place], word, *_phrase(sign, after), *tokens[place + 1 :]]
    return tokens


def _quote_word(tokens: Tokens, rng: random.Random) -> Tokens:
    """Put quotes or brackets around a word, often with no spaces outside them."""
    places = [place for place in _word_places(tokens) if place]
    if not places:
        return tokens
    place = rng.choice(places)
    opening, closing = list(rng.choice(['""', "“”", "()", "''", "«»", "[]"]))
    start = _phrase(rng.choice(["", ",|", ":|"]) + opening, False)
    before = tokens[place - 1]._replace(space_after=opening == "'" and len(start) == 1)
    end = GoldToken(closing, closing == "'" or rng.random() < 0.4)
    return [*tokens[: place - 1], before, *start, _glued(tokens[place]), end, *tokens[place + 1 :]]


def _drop_spaces(tokens: Tokens, rng: random.Random) -> Tokens:
    """Remove the spaces after punctuation, as a hasty writer does."""
    is_prose = len(tokens) > 2 and tokens[-2].form.islower() and tokens[-1].form in _STOPS
    inner = [
        _glued(token) if token.form in ",;:)" and following.form.isalpha() else token
        for token, following in pairwise(tokens)
    ]
    return [*inner, _glued(tokens[-1]) if is_prose else tokens[-1]]


def _shout(tokens: Tokens, rng: random.Random) -> Tokens:
    """Put the sentence in capitals."""
    return [
        GoldToken(form.upper(), space, tuple(word.upper() for word in words))
        for form, space, words, _ in tokens
    ]


def _new_ending(tokens: Tokens, rng: random.Random) -> Tokens:
    """Give a sentence a hard ending: a footnote mark, a letter, a closing quote or an emoji."""
    if len(tokens) < 3 or tokens[-1].form not in _STOPS:
        return tokens
    *body, last, stop = tokens
    own_names = [token.form for token in body[1:] if token.form.istitle()]
    name = rng.choice(own_names or [*_NAMES, "he", "she"])
    verb = rng.choice(_SAYING)
    notes = "|".join(f"[|{_number(rng)}|]" for _ in range(rng.choice([1, 1, 1, 2, 3])))
    mark = "".join(rng.sample(_SUPERSCRIPTS, rng.choice([1, 1, 2])))
    ended = [*body, _glued(last), _glued(stop)]
    quote = rng.choice('""\'')
    opened = [GoldToken(quote, False), *body, _glued(last)]
    unit = rng.choice([*_UNITS, *"°C °C h K s g m".split()]).replace("|", "")
    label = f"{rng.choice(_LABELLED)} {rng.choice('AAABBCCDEFIKXZ')}|."
    return rng.choice(
        [
            [*ended, *_phrase(notes)],
            [*ended, *_phrase(rng.choice([notes, "[|citation needed|]", "[|a|]", "[|note 1|]"]))],
            [*ended, GoldToken(mark)],
            [*ended, GoldToken(rng.choice([mark, mark, "†", "*"]))],
            [*body, last._replace(space_after=True), *_phrase(label)],
            [*body, last._replace(space_after=True), *_phrase(label)],
            [*opened, *_phrase(f"{rng.choice('??!')}|{quote} {name} {verb}|.")],
            [
                *opened,
                *_phrase(
                    f"{rng.choice('??!')}|{quote} {rng.choice([f'{verb} {name}', f'{name} {verb}'])}|."
                ),
            ],
            [*body, last._replace(space_after=True), *_phrase(f"{rng.choice(_ALSO_WORDS)}|.")],
            [
                *opened[:-1][: rng.randint(2, 4)],
                _glued(last),
                *_phrase(f"!|{quote} {name} {verb}|."),
            ],
            [*opened[:2], _glued(last), *_phrase(f"!|{quote} {name} {verb}|.")],
            [*opened, _glued(stop), GoldToken(quote, rng.random() < 0.6)],
            [*tokens, GoldToken(rng.choice(_EMOJI))],
            [*body, last._replace(space_after=True), *_phrase(f"{_number(rng)} {unit}|.")],
        ]
    )


def _as_item(tokens: Tokens, rng: random.Random) -> Tokens:
    """Put a list marker before the sentence."""
    number = rng.randint(1, rng.choice([4, 20]))
    marker = rng.choice(
        [f"{number}|."] * 4 + [f"{number}|)", f"(|{number}|)", "a|)", "b|.", *"••◦-*"]
    )
    return [*_phrase(marker), *tokens]


_EDITS: list[Callable[[Tokens, random.Random], Tokens]] = [
    *[_replace_word] * 9,
    *[_new_ending] * 7,
    *[_interrupt, _abbreviate, _drop_spaces] * 2,
    *[_spell_rightly] * 3,
    *[_contract, _quote_word, _shout, _drop_g],
]
"""The edits to draw from. A repeated one is drawn more often."""


def edited(paragraph: GoldParagraph, rng: random.Random) -> GoldParagraph:
    """Return a paragraph with a random edit in some of its sentences."""
    sentences = [
        rng.choice(_EDITS)(tokens, rng) if rng.random() < _EDITED_SHARE else tokens
        for tokens in paragraph
    ]
    if rng.random() < 0.06 and sentences[0][0].form.istitle():
        sentences[0] = _as_item(sentences[0], rng)
    return sentences
