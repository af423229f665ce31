import pickle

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
