"""The spaCy component."""

import random
import shutil
from functools import lru_cache

import numpy as np
import pytest
import spacy
from spacy.lang.en import English
from spacy.tokens import Doc, DocBin
from spacy.training import Example

from swiftjax import Parser, SwiftjaxError
from swiftjax.batch import Batch, Labels, Sentences, Words
from swiftjax.engine import program_cache
from swiftjax.spacy_docs import DocTokens, SplitText, annotate, sentences_of
from swiftjax.trees.sentence import MAX_WORDS
from swiftjax.trees.tree import trees_of
from tests.helpers import DATA, documented, is_tree, python

TOO_LONG = "a " * 2001


def pipeline(**config):
    nlp = spacy.blank("en")
    nlp.add_pipe("swiftjax", config=config)
    return nlp


def arcs(nlp):
    return [(word.pos_, word.head.i, word.dep_) for word in nlp("The gulls ate all of the fish.")]


def test_documents_get_the_parser_s_trees(parser):
    nlp = pipeline(tags="upos")
    empty, space, doc = nlp.pipe(["", " ", " I ate  fish. Gulls cry\n\nloudly"])
    assert (len(empty), len(space)) == (0, 1)
    sentences = [[token for token in sentence if not token.is_space] for sentence in doc.sents]
    assert [len(sentence) for sentence in sentences] == [4, 2, 1]
    for tokens, tree in zip(
        sentences, parser.parse([map(str, words) for words in sentences]), strict=True
    ):
        assert [token.pos_ for token in tokens] == tree.upos
        assert [token.dep_.lower() for token in tokens] == tree.deprels
        assert [
            (token.head != token) * (tokens.index(token.head) + 1) for token in tokens
        ] == tree.heads
    given = Doc(nlp.vocab, ["Go", "now"], sent_starts=[True, True])
    assert [token.dep_ for token in nlp(given)] == ["ROOT", "ROOT"]


@pytest.fixture
def calls(monkeypatch):
    """A list that gets the parser and the sentences of each call that parses words."""
    noted = []

    def stream(parser, chunks, task, real=Parser.stream):
        batches = list(real(parser, chunks, task))
        if task:
            noted.append((parser, [tree.words for batch in batches for tree in trees_of(batch)]))
        return batches

    monkeypatch.setattr(Parser, "stream", stream)
    return noted


@pytest.mark.parametrize("sent_starts", [None, [True, False, False, False]])
def test_the_model_reads_the_words_of_a_multiword_token(sent_starts, calls):
    nlp = pipeline()
    doc = nlp(Doc(nlp.vocab, ["Mary's", "dog", "didn't", "bark"], sent_starts=sent_starts))
    assert [read for _, read in calls] == [[["Mary", "'s", "dog", "did", "n't", "bark"]]]
    assert [(token.lemma_, token.pos_, token.dep_, token.head.i) for token in doc] == [
        ("Mary", "PROPN", "nmod:poss", 1),
        ("dog", "NOUN", "nsubj", 3),
        ("do", "AUX", "aux", 3),
        ("bark", "VERB", "ROOT", 3),
    ]


def expanded(doc, multiword_tokens):
    tokens = DocTokens([doc])
    return tokens, sentences_of(tokens, SplitText(np.array([0]), multiword_tokens))


def given_tree(heads, **columns):
    columns = {"form": ["_"] * len(heads), "deprel": ["dep"] * len(heads)} | columns
    words = Words(head=np.array(heads), **{name: Labels.of(own) for name, own in columns.items()})
    return Batch([], np.array([len(heads)]), words, Sentences(np.array([0])))


def test_a_contraction_is_its_preposition_with_the_features_of_its_article():
    doc = Doc(spacy.blank("xx").vocab, ["Va", "au", "port"])
    tokens, sentences = expanded(doc, {1: ["à", "le"]})
    assert sentences.words == [["Va", "à", "le", "port"]]
    tree = given_tree(
        [0, 4, 4, 1],
        upos=["VERB", "ADP", "DET", "NOUN"],
        deprel=["root", "case", "det", "obl"],
        feats=["_", "_", "Definite=Def|Number=Sing", "_"],
    )
    annotate(tokens, sentences, [tree], keeps_tags=False)
    assert (doc[1].pos_, doc[1].dep_, doc[1].head.text) == ("ADP", "case", "port")
    assert str(doc[1].morph) == "Definite=Def|Number=Sing"


def test_any_tree_of_words_gives_a_tree_of_tokens():
    rng, vocab = random.Random(0), spacy.blank("xx").vocab
    for _ in range(200):
        doc = Doc(vocab, ["a"] * rng.randint(1, 5))
        tokens, sentences = expanded(
            doc, {token.i: ["b"] * rng.randint(2, 3) for token in doc if rng.random() < 0.7}
        )
        (words,) = sentences.words
        order = rng.sample(range(len(words)), len(words))
        heads = [0] * len(order)
        for place, word in enumerate(order[1:], 1):
            heads[word] = rng.choice(order[:place]) + 1
        annotate(tokens, sentences, [given_tree(heads)], keeps_tags=False)
        assert is_tree([0 if token.dep_ == "ROOT" else token.head.i + 1 for token in doc])


def test_expanding_never_makes_a_sentence_too_long():
    doc = Doc(spacy.blank("xx").vocab, ["au"] * MAX_WORDS)
    _, sentences = expanded(doc, {0: ["à", "le"]})
    assert sentences.words == [["au"] * MAX_WORDS]


def test_a_long_sentence_is_cut_at_the_limit_unless_a_flag_forbids_it():
    doc = Doc(spacy.blank("xx").vocab, ["a", " "] * (2 * MAX_WORDS + 1))
    assert [*map(len, expanded(doc, {})[1].words)] == [MAX_WORDS, MAX_WORDS, 1]
    doc[-3].is_sent_start = doc[-2].is_sent_start = False
    assert [*map(len, expanded(doc, {})[1].words)] == [MAX_WORDS, MAX_WORDS + 1]


def test_a_document_is_annotated_in_a_batch_as_it_is_alone():
    nlp, other = pipeline(), spacy.blank("en")
    texts = ["\n Gulls cry. We left ", "", " ", "Mary's dog barked", "\n", "It rained.  Go!\n"]

    def docs():
        made = [*map(nlp.make_doc, texts), *map(other, ["Terns dive.", "Skuas don't."])]
        return [*made, Doc(nlp.vocab, ["I", "didn't", "go"]), Doc(nlp.vocab, ["We", "can't"])]

    assert [doc.to_json() for doc in nlp.pipe(docs())] == [nlp(doc).to_json() for doc in docs()]


def test_nothing_is_compiled_after_a_warm_up(monkeypatch):
    kind = program_cache._StageProgram
    monkeypatch.setattr(program_cache, "_stage_program", lru_cache(128)(kind))
    nlp = pipeline(model=str(DATA / "format-1"), beam=2, batch_words=128)
    nlp.get_pipe("swiftjax").warm_up()
    monkeypatch.setattr(kind, "_load_or_compile", lambda *_: pytest.fail("compiled"))
    for count in (1, 100):
        assert nlp("The gulls ate the fish. " * count).has_annotation("DEP")


def test_whitespace_is_tagged_as_in_spacy():
    nlp = pipeline()
    spaces = [token for token in nlp(" Gulls  cry.\n") if token.is_space]
    assert [(token.pos_, token.tag_) for token in spaces] == [("SPACE", "_SP")] * 3
    assert nlp(" ")[0].pos_ == "SPACE"


def test_the_pipeline_in_the_docs_keeps_the_entities(tmp_path, monkeypatch):
    """A saved pipeline with the same component names stands in for `en_core_web_sm`."""
    stand_in = spacy.blank("en")
    for name in ("tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer"):
        stand_in.add_pipe("sentencizer", name)
    patterns = [
        {"label": "PERSON", "pattern": "Ada Lovelace"},
        {"label": "GPE", "pattern": "London"},
    ]
    stand_in.add_pipe("entity_ruler", "ner").add_patterns(patterns)
    stand_in.to_disk(tmp_path / "en_core_web_sm")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("spacy.util.is_package", lambda _: False)
    names = {}
    exec(documented(r"(?s)```py\n(import spacy\n.*?)```"), names)
    assert names["nlp"].pipe_names == ["swiftjax", "ner"]


def test_noun_chunks_follow_a_given_tree():
    doc = Doc(
        pipeline().vocab,
        "Mary Smith gave my very old dog two chicken bones .".split(),
        pos="PROPN PROPN VERB PRON ADV ADJ NOUN NUM NOUN NOUN PUNCT".split(),
        heads=[2, 0, 2, 6, 5, 6, 2, 9, 9, 2, 2],
        deps="nsubj flat ROOT nmod:poss advmod amod iobj nummod compound obj punct".split(),
    )
    assert [*map(str, doc.noun_chunks)] == ["Mary Smith", "my very old dog", "two chicken bones"]


def test_it_finds_the_noun_chunks_and_keeps_the_flags_that_are_set():
    nlp = pipeline(tags="upos")
    for text, chunks in {
        "The cook put a lid on the pot.": ["The cook", "a lid", "the pot"],
        "Mary Smith gave his very old friend two chicken sandwiches.": [
            "Mary Smith",
            "his very old friend",
            "two chicken sandwiches",
        ],
    }.items():
        assert [chunk.text for chunk in nlp(text).noun_chunks] == chunks
    again = Doc(nlp.vocab).from_bytes(nlp("We saw the sea.").to_bytes())
    theirs = Doc(
        nlp.vocab,
        ["Feed", "my", "dog"],
        heads=[0, 2, 0],
        deps=["ROOT", "poss", "dobj"],
        pos=["VERB", "PRON", "NOUN"],
    )
    assert [*map(str, (*again.noun_chunks, *theirs.noun_chunks))] == ["We", "the sea", "my dog"]
    doc = nlp.make_doc("I ate. Gulls cry. We left it rained. Good.")
    doc[3].is_sent_start, doc[8].is_sent_start = False, True
    sentences = [sentence.text for sentence in nlp(doc).sents]
    assert sentences == ["I ate. Gulls cry.", "We left", "it rained.", "Good."]


def test_it_sets_all_that_it_declares():
    nlp = pipeline()
    doc = nlp("The mice  ran.")
    assert [token.lemma_ for token in doc] == ["the", "mouse", " ", "run", "."]
    assert (doc[1].tag_, doc[1].morph.get("Number")) == ("NNS", ["Plur"])
    declared = nlp.analyze_pipes()["summary"]["swiftjax"]["assigns"]
    assert {"token.lemma", "token.morph", "token.head", "doc.sents"} <= set(declared)
    assert all(getattr(doc[0], name.removeprefix("token.")) for name in declared[:-1])


def test_noun_chunks_outlast_every_way_of_saving_and_joining():
    nlp, chunks = pipeline(), ["The cook", "a lid", "the pot"]
    doc = nlp(spacy.blank("en")("The cook put a lid on the pot."))
    assert not doc.user_data
    vocab = pipeline().vocab
    (binned,) = DocBin().from_bytes(DocBin(docs=[doc]).to_bytes()).get_docs(vocab)
    for again in (doc, binned, Doc(vocab).from_json(doc.to_json()), doc[:].as_doc()):
        assert [*map(str, again.noun_chunks)] == chunks
    theirs = Doc(vocab, ["Feed", "it"], heads=[0, 0], deps=["ROOT", "dobj"], pos=["VERB", "PRON"])
    joined = Doc.from_docs([binned, theirs, binned])
    assert [*map(str, joined.noun_chunks)] == [*chunks, "it", *chunks]
    with pytest.raises(ValueError, match="E029"):
        list(nlp.make_doc("Not parsed").noun_chunks)


@pytest.mark.parametrize(("tags", "kept"), [(None, False), ("all", False), ("upos", True)])
def test_old_tags_stay_only_if_fewer_are_asked_for(tags, kept):
    nlp = pipeline(model=str(DATA / "format-1"), tags=tags)  # It has learnt only UPOS.
    old = {"lemmas": ["old"] * 3, "tags": ["OLD"] * 3, "morphs": ["Old=Yes"] * 3}
    doc = nlp(Doc(nlp.vocab, ["Gulls", " ", "cry"], **old))
    assert [doc.has_annotation(name) for name in ("LEMMA", "TAG", "MORPH")] == [kept] * 3
    assert doc[0].pos_


def test_it_has_labels_and_scores():
    nlp, text = pipeline(), "The mice ran. We saw them."
    labels = nlp.pipe_labels["swiftjax"]
    assert {token.dep_ for token in nlp(text)} < set(labels)
    assert labels == nlp.meta["labels"]["swiftjax"]
    gold = nlp(text)
    gold[0].dep_ = "amod"
    scores = nlp.evaluate([Example(nlp.make_doc(text), gold)])
    perfect = ("dep_uas", "pos_acc", "tag_acc", "morph_acc", "lemma_acc", "sents_f")
    assert [scores[name] for name in perfect] == [1] * len(perfect)
    assert scores["dep_las"] == pytest.approx(5 / 6)


def test_a_saved_pipeline_does_not_fetch_the_model_that_it_began_with(tmp_path, monkeypatch):
    nlp = pipeline(model=str(DATA / "format-1"))
    nlp.to_disk(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("fetched"))
    saved = spacy.load(tmp_path, config={"components.swiftjax.model": "someone/model"})
    assert (arcs(saved), saved.pipe_labels) == (arcs(nlp), nlp.pipe_labels)


def test_documents_share_a_call_with_the_given_batch_words(calls):
    nlp = pipeline(batch_words=300)
    assert len(list(nlp.pipe(["I ate. We left."] * 30, batch_size=20))) == 30
    sizes = [(len(read), parser.engine.tuning.batch_words) for parser, read in calls]
    assert sizes == [(40, 300), (20, 300)]


def test_a_saved_pipeline_carries_its_model(tmp_path):
    shutil.copytree(DATA / "format-1", tmp_path / "mine")
    nlp = pipeline(model=str(tmp_path / "mine"))
    nlp.to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "mine")
    from_bytes = English.from_config(nlp.config).from_bytes(nlp.to_bytes())
    assert arcs(spacy.load(tmp_path / "saved")) == arcs(from_bytes) == arcs(nlp) != arcs(pipeline())
    with pytest.raises(SwiftjaxError, match="mine: not a model folder"):
        pipeline(model=str(tmp_path / "mine"))("Gulls cry.")
    component = nlp.get_pipe("swiftjax")
    with pytest.raises(SwiftjaxError, match="it is damaged"):
        component.from_bytes(component.to_bytes()[:-9])


def test_a_pipeline_saved_with_no_model_in_it_still_loads(tmp_path):
    nlp = pipeline(model=str(DATA / "format-1"))
    nlp.to_disk(tmp_path, exclude=["swiftjax"])
    config = spacy.util.load_config(tmp_path / "config.cfg")
    del config["components"]["swiftjax"]["batch_words"]
    config.to_disk(tmp_path / "config.cfg")
    from_bytes = English.from_config(config).from_bytes(nlp.to_bytes(exclude=["swiftjax"]))
    assert arcs(spacy.load(tmp_path)) == arcs(from_bytes) == arcs(nlp)


@pytest.mark.slow
def test_only_the_bad_document_goes_to_the_error_handler():
    nlp, texts, handled = pipeline(tags="upos"), ["I ate.", "We left.", TOO_LONG, "Go."], []
    assert len(list(nlp(TOO_LONG).sents)) > 1
    nlp.add_pipe("sentencizer", first=True)  # Its sentences are kept, however long.
    docs = nlp.pipe(texts)
    assert [next(docs).text, next(docs).text] == texts[:2]
    with pytest.raises(SwiftjaxError, match="2,001 words"):
        next(docs)
    nlp.set_error_handler(lambda name, _, docs, error: handled.append((name, *map(str, docs))))
    assert [doc.text for doc in nlp.pipe(texts) if doc.has_annotation("DEP")] == [
        text for text in texts if text != TOO_LONG
    ]
    assert not nlp(TOO_LONG).has_annotation("DEP")
    assert handled == [("swiftjax", TOO_LONG)] * 2


@pytest.mark.slow
def test_n_process_works_or_says_how_to_make_it():
    script = """
import multiprocessing, spacy
nlp = spacy.blank("en")
nlp.add_pipe("swiftjax", config={"tags": "upos"})
for method in "fork", "fork", "spawn":
    multiprocessing.set_start_method(method, force=True)
    try:
        print(*(doc[0].dep_ for doc in nlp.pipe(["I ate.", "Go."], n_process=2)))
    except ValueError as error:
        print(str(error).strip().splitlines()[-1])
    nlp("A first parse.")
"""
    early, late, spawned = python(script).splitlines()
    assert early == spawned == "nsubj ROOT"
    assert "set_start_method('spawn')" in late
