import pickle
import weakref

import pytest

TEXT = "Go on. The old ferry didn't wait for us."


@pytest.fixture
def tree(parser):
    return parser.parse_text(TEXT)[1]


def test_a_tree_can_be_walked(tree):
    assert [word.form for word in tree] == tree.words
    assert (len(tree), tree[-1].form, tree.root, tree.root.head) == (9, ".", tree[5], None)
    assert [word.form for word in tree.root.children] == ["ferry", "did", "n't", "us", "."]
    ferry = tree[2]
    assert (ferry.head, ferry.deprel, ferry.upos, ferry.lemma) == (
        tree.root,
        "nsubj",
        "NOUN",
        "ferry",
    )
    assert (ferry.subtree, tree.root.subtree) == (tree[:3], list(tree))
    assert [TEXT[slice(*word.span)] for word in tree] == tree.words
    with pytest.raises(IndexError):
        tree[9]


def test_what_was_not_predicted_is_none(parser):
    tree, empty = parser.parse([["Go"], []], tags="upos")
    assert (tree[0].lemma, tree[0].span, tree.lemmas) == (None, None, None)
    assert (len(empty), empty.root, list(empty), bool(empty)) == (0, None, [], True)


def test_a_copy_takes_its_own_sentence_and_not_its_batch(parser):
    last = parser.parse_text("Gulls cry. " * 400 + TEXT)[-1]
    last.deprels[0] = "edited"
    copy = pickle.loads(data := pickle.dumps(last))
    assert (copy, copy.spans, copy.to_tokenlist()) == (last, last.spans, last.to_tokenlist())
    assert len(data) < 3000


def test_a_word_reads_its_trees_lists_and_cannot_be_changed(tree):
    word = tree[2]
    tree.lemmas[2] = "boat"
    assert word.lemma == "boat"
    with pytest.raises(AttributeError):
        word.lemma = "ship"


def test_a_stream_keeps_no_tree_that_its_reader_has_dropped(parser):
    documents = parser.pipe_text([TEXT] * 3)
    tree = next(documents)[1]
    assert tree.root.children
    dropped = weakref.ref(tree)
    del tree
    next(documents)
    assert dropped() is None


def test_the_tokens_of_a_token_list_share_no_features(tree):
    features = dict(tree.to_tokenlist()[0]["feats"])
    tree.to_tokenlist()[0]["feats"].clear()
    assert tree.to_tokenlist()[0]["feats"] == features != {}
