"""The steps of a distillation. Each keeps its result under `work/`, so the same command goes on."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

from tqdm import tqdm

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees, write_trees
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.model.adapters import merged, ready_model, without_base
from swiftjax.parser import Parser
from swiftjax.splitter.gold_text import gold_text
from swiftjax.splitter.learning import SplitterRecipe, learn_splitter
from swiftjax.splitter.word_lists import learn_word_lists
from swiftjax.storage.distillations import WORK, read_components, write_components
from swiftjax.storage.hub import find_model
from swiftjax.storage.models import MULTILINGUAL, Model, SavedComponents, load_model, save_model
from swiftjax.storage.runs import Data
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.files import write_bytes
from swiftjax.support.ordered_map import gathered
from swiftjax.support.waiting import waiting
from swiftjax.training import trainer
from swiftjax.training.data.splits import read_splits
from swiftjax.training.distilling.evidence import (
    known_lemmas,
    tagged_words,
    with_cautious_splitter,
    with_more_multiword_tokens,
)
from swiftjax.training.distilling.held_to import held_to
from swiftjax.training.distilling.signs import with_alike_signs
from swiftjax.training.distilling.text import chosen_sentences, texts_of
from swiftjax.training.distilling.vectors import teachers_vectors
from swiftjax.training.runs.request import Request
from swiftjax.training.scoring import dev_scores
from swiftjax.training.text_components import with_predicted_tags
from swiftjax.trees.partial import Coverage
from swiftjax.trees.sentence import Sentence

_TEACHER = {"epochs": 4, "epoch_updates": 50, "learning_rate": 2e-3, "encoder_learning_rate": 5e-4}
_STUDENT = {
    **{"epochs": 20, "epoch_updates": 150, "min_count": 4, "word_dropout": 0.4},
    **{"float16_weights": True, "int8_embeddings": True},
}
_CONTINUED_STUDENT = {"epochs": 5, "learning_rate": 2e-3}
_SPLITTER = SplitterRecipe(most_updates=15_000)
"""More than `train` allows, which a script without spaces gains by. The teacher takes far longer anyway."""
_PARSER_ONLY = {"splitter": False, "lemmas": False}
_GOLD_SHARE = 0.25
"""The gold trees are repeated, up to `_MOST_COPIES` times, until they are this share of the words."""
_MOST_COPIES = 3
_MOST_VECTORS = 16_000
_PART_WORDS = 50_000
"""How much is labelled between two saves."""
_FEWEST_DEV_WORDS = 10_000
_STAND_IN_SENTENCES = 1000
"""How many labelled sentences are held out, to add to a dev set with fewer words."""
_CHECKED_SENTENCES = 10_000
"""How many labelled sentences help to measure what bfloat16 costs."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Distillation:
    """What a user asked of `distill`."""

    out: Path
    train: Sequence[Path]
    text: Sequence[Path]
    dev: Path | None = None
    teacher: str | None = None
    """A ready teacher, by its name or its folder."""
    init: str | None = None
    """A model for the student to start from. It keeps that model's splitter."""
    student: dict[str, Any] = field(default_factory=dict)
    """Settings of `train` for the student."""
    edit: Callable[[list[Sentence]], Iterable[Sentence]] | None = None
    """A language's own augmentation of the labelled trees."""

    def run(self) -> dict[str, dict[str, float]]:
        """Save the student in `out`, and return the dev scores of the teacher and the student."""
        self.work.mkdir(exist_ok=True)
        teacher = self._teacher()
        components = self._text_components(teacher)
        labelled = self._labelled(teacher, components)
        stand_ins = list(read_trees(labelled.pop(0))) if self.needs_stand_ins else []
        if not labelled:
            raise SwiftjaxError(f"{self.text[0]}: there are too few sentences to learn from")
        dev = self.gold_dev or stand_ins
        write_trees(dev_file := self.work / "dev.conllu", self.gold_dev + stand_ins)
        vectors = None if self.init else self._vectors(teacher, labelled)
        with waiting("Scoring the teacher"):
            of_teacher = vars(dev_scores(teacher, dev, "auto"))
        del teacher

        log.info("Step 4 of 4: training the student.")
        student = self._student(labelled, dev_file, vectors)
        student = self._completed(student, components, labelled, dev)
        save_model(student, self.out)
        return {"teacher": of_teacher, "student": student.measures["dev"]}

    @property
    def work(self) -> Path:
        return self.out / WORK

    @cached_property
    def gold_files(self) -> tuple[list[Path], Path | None]:
        """The training files and the dev file. Without one, trees are held out once for both models."""
        if self.dev or not self.train:
            return list(self.train), self.dev
        trees, dev = read_splits(self.train, None)
        files = []
        for number, (_, some) in enumerate(groupby(trees(), attrgetter("source"))):
            files.append(self.work / f"train-{number}.conllu")
            write_trees(files[-1], some)
        write_trees(self.work / "held-out.conllu", dev)
        return files, self.work / "held-out.conllu"

    @cached_property
    def gold_dev(self) -> list[Sentence]:
        dev_file = self.gold_files[1]
        return list(read_trees(dev_file, partial=True)) if dev_file else []

    @property
    def needs_stand_ins(self) -> bool:
        """Whether the dev set is too small to choose the student's best epoch without labelled text."""
        return sum(map(len, self.gold_dev)) < _FEWEST_DEV_WORDS

    def gold(self) -> Iterator[Sentence]:
        """Yield the training trees."""
        return chain.from_iterable(read_trees(path, partial=True) for path in self.gold_files[0])

    @cached_property
    def own_vocabulary(self) -> Vocabulary:
        """The tags and labels of the training trees, and how they combine."""
        coverage = Coverage(self.gold())
        return build_vocabulary(Config(), map(coverage.with_unknowns, self.gold()))

    def _trained(self, name: str, data: Data, settings: dict[str, Any]) -> Model:
        """Return the best model of a run, after starting or resuming it if it is not finished."""
        folder = self.work / name
        if not trainer.is_finished(folder):
            run = Request(data, settings | _PARSER_ONLY).find_run(folder, resume=folder.exists())
            trainer.train(run, for_sweep=True)
        return load_model(folder)

    def _teacher(self) -> Model:
        """Return the teacher, ready to parse. One that knows more than the treebank is held to that."""
        if self.teacher:
            log.info(f"Step 1 of 4: the teacher is {self.teacher}.")
            teacher = ready_model(self.teacher, None)
        else:
            log.info("Step 1 of 4: training the teacher, from the multilingual adapters.")
            train, dev = self.gold_files
            teacher = merged(
                self._trained("teacher", Data(train, dev, init=MULTILINGUAL), _TEACHER)
            )
            # It was trained in bfloat16, which labels three times as fast where the device has it.
            teacher = replace(teacher, measures={"bfloat16_las_cost": 0})
        if teacher.config.given_columns:
            raise SwiftjaxError(f"{self.teacher}: it reads tags from its input, and text has none")
        is_ours = self.train and not teacher.config.agreement and teacher.config.encoder
        return held_to(teacher, self.own_vocabulary) if is_ours else teacher

    def _text_components(self, teacher: Model) -> SavedComponents:
        """Return the student's splitter, and any other components that it starts with."""
        path = self.work / "splitter.safetensors"
        if not path.exists():
            log.info("Step 2 of 4: learning to split raw text.")
            components = dict(load_model(find_model(self.init)).components) if self.init else {}
            if "splitter" not in components:
                if paragraphs := gold_text(self.gold):
                    components |= learn_splitter(paragraphs, recipe=_SPLITTER)
                else:
                    lender = (
                        teacher if "splitter" in teacher.components else ready_model(None, None)
                    )
                    names = lender.components.keys() & {"splitter", "expansions"}
                    components |= {name: lender.components[name] for name in names}
            with waiting("Finding the text's abbreviations"):
                lists = learn_word_lists(texts_of(self.text), earlier=components["splitter"])
            write_components(path, components | {"splitter": components["splitter"] | lists})
        return read_components(path)

    def _labelled(self, teacher: Model, components: SavedComponents) -> list[Path]:
        """Return the files of the teacher's trees. If it `needs_stand_ins`, the first has those."""
        log.info("Step 3 of 4: labelling the text.")
        parser = Parser(replace(teacher, components=components))
        sentences = list(chosen_sentences(parser, self.text, self.gold_dev))
        if not sentences:
            raise SwiftjaxError(f"{self.text[0]}: there are no sentences to label")
        parts = []
        if self.needs_stand_ins:
            step = max(10, len(sentences) // _STAND_IN_SENTENCES)
            parts.append(sentences[::step])
            del sentences[::step]
        parts += gathered(sentences, _PART_WORDS, len)
        paths = [self.work / f"labelled-{number:04}.conllu" for number in range(len(parts))]
        total = sum(len(words) for part in parts for words in part)
        done = 0
        with tqdm(total=total, unit=" words", unit_scale=True, leave=False, disable=None) as bar:
            for path, part in zip(paths, parts, strict=True):
                if not path.exists():
                    write_trees(path, _parsed(parser, part, bar.update))
                done += sum(map(len, part))
                bar.update(done - bar.n)
                if bar.disable:
                    log.info(f"Labelled {done:,} of {total:,} words.")
        return paths

    def _vectors(self, teacher: Model, labelled: Sequence[Path]) -> Path | None:
        """Return a file of vectors for the student's words, if the teacher has subwords to make it from."""
        path = self.work / "vectors.txt"
        if teacher.vocabulary.encoder and not path.exists():
            trees = chain(self.gold(), *map(read_trees, labelled))
            size = self.student.get("embedding_size", Config.embedding_size)
            with waiting("Making the student's vectors"):
                forms = (form for tree in trees for form in tree.forms)
                write_bytes(path, teachers_vectors(teacher, forms, size, _MOST_VECTORS))
        return path if path.exists() and path.stat().st_size else None

    def _student(self, labelled: Sequence[Path], dev: Path, vectors: Path | None) -> Model:
        if self.edit:
            if not (edited := self.work / "edited.conllu").exists():
                write_trees(
                    edited, self.edit([tree for path in labelled for tree in read_trees(path)])
                )
            labelled = [edited]
        gold_words = sum(map(len, self.gold()))
        text_words = sum(len(tree) for path in labelled for tree in read_trees(path))
        copies = round(_GOLD_SHARE / (1 - _GOLD_SHARE) * text_words / max(1, gold_words))
        train = [*self.gold_files[0] * min(max(1, copies), _MOST_COPIES), *labelled]
        data = Data(train, dev, vectors, find_model(self.init) if self.init else None)
        return self._trained(
            "student", data, (_CONTINUED_STUDENT if self.init else _STUDENT) | self.student
        )

    def _completed(
        self,
        student: Model,
        components: SavedComponents,
        labelled: Sequence[Path],
        dev: list[Sentence],
    ) -> Model:
        """Return the student with its splitter and lemmas, and with its confidence calibrated."""
        student = replace(with_alike_signs(student), components=components)
        trees = chain.from_iterable(map(read_trees, labelled))
        checked = list(islice(trees, _CHECKED_SENTENCES))
        if self.train:
            with waiting("Learning the lemmas"):
                text = tagged_words(chain(checked, trees))
                gold = list(with_predicted_tags(self.gold, student)())
                dictionary = known_lemmas(gold, text, student.vocabulary)
                student = student.adding(learn_lemmas(lambda: gold, student, dictionary))
                if not self.init:
                    student = student.adding(
                        with_more_multiword_tokens(student.components, gold, text)
                    )
                    student = with_cautious_splitter(student, dev)
        measures = {
            name: value for name, value in student.measures.items() if name != "is_finished"
        }
        measures["dev"] = vars(dev_scores(student, dev))
        return without_base(trainer.measured(replace(student, measures=measures), dev, checked))


def _parsed(
    parser: Parser, sentences: Iterable[list[str]], advance: Callable[[int], Any]
) -> Iterator[Sentence]:
    """Yield the teacher's trees, with `_` in any column that it has not learnt."""
    for tree in parser.pipe(sentences):
        blank = ["_"] * len(tree)
        columns = tree.words, tree.upos, tree.xpos or blank, tree.heads, tree.deprels
        yield Sentence("", (), *columns, tree.feats or blank, lemmas=tree.lemmas or ())
        advance(len(tree))
