PYTHON ?= python3
VENV ?= .venv
# The folder of UD English EWT, for `bench`, `model` and the studies of `fast`.
EWT ?= ../shared/treebanks/en_ewt
# The same at release 1.3, for the replication.
EWT13 ?= ../shared/treebanks/en_ewt-1.3
# UD Latin Perseus, for the study of non-projective parsing.
LATIN ?= ../shared/treebanks/la_perseus
BIN := $(VENV)/bin

# For what must work with no network: this installs nothing.
READY_PYTHON := $(if $(wildcard $(VENV)/installed*),$(BIN)/python,$(PYTHON))
SWEEP = -m swiftjax.sweep experiments/studies/$@.toml --work-dir build/studies

.PHONY: demo test lint bench gpu-check model table1 beam vectors full-size ptb capacity objectives latin

demo: $(VENV)/installed
	$(BIN)/swiftjax parse docs/example.conllu

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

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

# Rebuilds the bundled model: a teacher, its parses of altered training sentences, then a student.
model: $(VENV)/installed
	rm -rf build/model
	$(BIN)/python -m experiments.fast_study --work build/model --treebank $(EWT) --train-only teacher student
	cp build/model/student/model.json build/model/student/weights.safetensors swiftjax/data/en_ewt/

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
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
	.venv-bench/bin/python -m pip install --quiet --editable . 'spacy==3.8.*' ufal.udpipe
	$(call install_spacy_model,en_core_web_sm)
	touch $@

build/vectors-100.txt:
	$(MAKE) .venv-bench/installed-peers
	$(call install_spacy_model,en_core_web_lg)
	mkdir -p build
	.venv-bench/bin/python -m experiments.stand_in_vectors en_core_web_lg $(EWT13) $@
