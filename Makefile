PYTHON ?= python3
VENV ?= .venv
# The folder of UD English EWT, for `bench`, `model` and the studies of `fast`.
EWT ?= ../shared/treebanks/en_ewt
# The same at release 1.3, for the replication.
EWT13 ?= ../shared/treebanks/en_ewt-1.3
# UD Latin Perseus, for the study of non-projective parsing.
LATIN ?= ../shared/treebanks/la_perseus
GOLD = $(EWT)/en_ewt-ud-train.conllu
DEV = $(EWT)/en_ewt-ud-dev.conllu
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet
PYTEST = $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# For what must work with no network: this installs nothing.
READY_PYTHON := $(if $(wildcard $(VENV)/installed*),$(BIN)/python,$(PYTHON))
SWEEP = -m swiftjax.sweep experiments/studies/$@.toml --work-dir build/studies

.PHONY: demo test test-all lint bench gpu-check parity model table1 beam vectors full-size ptb capacity objectives latin

demo: $(VENV)/installed
	$(BIN)/swiftjax parse docs/example.conllu

test: $(VENV)/installed-dev
	$(PYTEST) -m "not slow"

test-all: $(VENV)/installed-dev
	$(PYTEST)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv-bench/installed-peers
	.venv-bench/bin/python -m experiments.bench --treebank $(EWT) $(FLAGS)

gpu-check:
	$(READY_PYTHON) -m experiments.gpu_check $(FLAGS)

table1 beam vectors: $(VENV)/installed build/vectors-100.txt
	$(BIN)/python $(SWEEP) --treebank $(EWT13) --out experiments/results/$@ $(FLAGS)

full-size: build/vectors-100.txt
	$(READY_PYTHON) $(SWEEP) --treebank $(EWT13) --out experiments/results/$@ $(FLAGS)

ptb: $(VENV)/installed
	$(BIN)/python $(SWEEP) --out build/ptb/sweep $(FLAGS)

capacity objectives: $(VENV)/installed
	$(BIN)/python $(SWEEP) --treebank $(EWT) --out experiments/results/$@ $(FLAGS)

objectives: build/local-model/weights.safetensors

latin: $(VENV)/installed
	$(BIN)/python $(SWEEP) --treebank $(LATIN) --out experiments/results/$@ $(FLAGS)

build/local-model/weights.safetensors: | $(VENV)/installed
	$(BIN)/swiftjax train --treebank $(EWT) --no-pseudo-projective --devices 1 --out $(@D).partial --resume
	mv $(@D).partial $(@D)

parity:
	$(PYTHON) -m venv .venv-parity
	.venv-parity/bin/python -m pip install --quiet --editable . torch transformers
	.venv-parity/bin/python -m experiments.encoder_parity

# Rebuilds the bundled model: a teacher, its parses of other text, then a student.
model: build/model/silver.conllu
	$(BIN)/swiftjax train --train $(GOLD) $(GOLD) $< --dev $(DEV) --out build/model/student --resume \
	  --no-pseudo-projective --tag-columns upos xpos feats --min-count 14 --dropout 0.1 --word-dropout 0.1 --epochs 6
	cp build/model/student/model.json build/model/student/weights.safetensors swiftjax/data/en_ewt/

build/model/silver.conllu: build/model/text.tok | $(VENV)/installed-dev
	$(BIN)/swiftjax train --preset accurate --treebank $(EWT) --out build/model/teacher --resume
	$(BIN)/swiftjax parse --model build/model/teacher --tags all --precision bfloat16 $< -o $@

build/model/text.tok: | $(VENV)/installed
	mkdir -p $(@D)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D)/nltk -c conda-forge --no-deps nltk_data=2022.05.27
	$(BIN)/python -m experiments.student_text $(@D)/nltk/lib/nltk_data/corpora $@ \
	  --exclude $(wildcard $(foreach folder,$(EWT) $(EWT13),$(folder)/*dev.conllu $(folder)/*test.conllu))

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@

# spaCy's models are not on PyPI. They come from conda-forge if micromamba is here, or else from spaCy.
define install_spacy_model
	if command -v micromamba; then \
	  micromamba create --yes --quiet --prefix $(CURDIR)/.venv-bench/$(1) -c conda-forge --no-deps 'spacy-model-$(1)=3.8' && \
	  cp -r .venv-bench/$(1)/$(1)* .venv-bench/lib/python*/site-packages/; \
	else .venv-bench/bin/python -m spacy download $(1); fi
endef

.venv-bench/installed-peers: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable '.[encoder]' 'spacy==3.8.*' ufal.udpipe
	$(call install_spacy_model,en_core_web_sm)
	touch $@

build/vectors-100.txt:
	$(MAKE) .venv-bench/installed-peers
	$(call install_spacy_model,en_core_web_lg)
	mkdir -p build
	.venv-bench/bin/python -m experiments.stand_in_vectors en_core_web_lg $(EWT13) $@
