"""The spaCy component."""

import shutil

import pytest
import spacy
from spacy.lang.en import English
from spacy.tokens import Doc, DocBin
from spacy.training import Example

from swiftjax import Parser, SwiftjaxError
from tests.helpers import DATA, python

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


def test_documents_share_a_call_with_the_given_batch_words(monkeypatch):
    nlp, calls = pipeline(batch_words=300), []

    def parse(parser, sentences, *arguments, real=Parser.parse, **options):
        calls.append((len(sentences), parser.engine.tuning.batch_words))
        return real(parser, sentences, *arguments, **options)

    monkeypatch.setattr(Parser, "parse", parse)
    assert len(list(nlp.pipe(["I ate. We left."] * 30, batch_size=20))) == 30
    assert [call for call in calls if call[0]] == [(40, 300), (20, 300)]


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
