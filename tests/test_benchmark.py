"""The benchmark's text and its report. Nothing here is timed."""

import json
import lzma
import re

import pytest

from experiments.bench import report
from experiments.bench.texts import Document, Sentence, Supply, Workload, read_documents, word_count


def numbered_documents(count):
    """Return documents of ten sentences of 18 words, in which every sentence is different."""
    sentences = [[str(number)] * 18 for number in range(10 * count)]
    return [
        Document.of([Sentence(" ".join(words), words, False) for words in sentences[at : at + 10]])
        for at in range(0, len(sentences), 10)
    ]


def sentence_texts(documents):
    return [sentence.text for document in documents for sentence in document.sentences]


def test_no_round_repeats_a_sentence_of_another_or_of_the_warm_up():
    supply = Supply(numbered_documents(150))
    workloads = [Workload("sentence", 100), Workload("document", 500), Workload("corpus", 5000)]
    warm_ups = [supply.warm_up_text(workload) for workload in workloads]
    assert word_count(warm_ups[-1]) >= 5000
    assert len(set(sentence_texts(warm_ups[-1]))) * 18 < 2200
    seen = [text for warm_up in warm_ups for text in set(sentence_texts(warm_up))]
    for workload in workloads * 3:
        documents = supply.take(workload)
        assert workload.words <= word_count(documents) < workload.words + 180
        seen += sentence_texts(documents)
    assert len(seen) == len(set(seen))


def test_too_little_text_is_refused_and_not_reused():
    with pytest.raises(SystemExit, match="run out"):
        Supply(numbered_documents(2)).take(Workload("corpus", 361))


def test_records_are_cut_at_their_spans_and_keep_their_paragraphs(tmp_path):
    record = {"text": "Title\nIt ran. It's 3.5 m.", "sentences": [[0, 5], [6, 13], [14, 25]]}
    path = tmp_path / "records.jsonl.xz"
    path.write_bytes(lzma.compress(json.dumps(record).encode()))
    (document,) = read_documents(path)
    assert document.text == "Title\n\nIt ran. It's 3.5 m."
    assert document.sentences[2].words == ["It", "'s", "3.5", "m", "."]


def test_a_ratio_is_the_median_of_each_rounds_own():
    timings = {
        "swiftjax": [{"seconds": seconds, "words": 100} for seconds in (1, 2, 10)],
        "release": [{"seconds": seconds, "words": 10} for seconds in (0.4, 0.1, 2)],
    }
    assert report.ratio(timings) == "2.00× (0.50 to 4.00)"


def test_a_report_opens_with_the_targets_even_if_few_are_measured():
    setting = dict.fromkeys(["cpu", "python", "jax", "spacy", "commit", "release"], "x")
    setting |= {"cores": 2, "bfloat16": False, "scale": 1, "text": {"a.conllu": 5}}
    results = {
        "swiftjax": [{"seconds": 100, "megabytes": 1}],
        "release": [{"seconds": 150, "megabytes": 1}],
    }
    text = report.markdown({"training": {"setting": setting, "results": results}})
    measured = re.findall(r"(?m)^\|.*\| +(.*?) \| +[\d.]+ \|$", text.split("##")[0])
    assert measured == ["not measured"] * 7 + ["1.50×"]
    assert "without bfloat16" in text
