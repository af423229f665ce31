PYTHON ?= python3
VENV ?= .venv
# The folder of UD English EWT, for `bench`, `model` and the studies.
EWT ?= ../shared/treebanks/en_ewt
BIN := $(VENV)/bin

.PHONY: demo test lint bench gpu-check model

demo: $(VENV)/installed
	$(BIN)/swiftjax parse docs/example.conllu

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv-bench/installed-peers
	.venv-bench/bin/python -m experiments.bench --treebank $(EWT) $(FLAGS)

# This installs nothing, so that it works with no network.
gpu-check:
	$(if $(wildcard $(VENV)/installed*),$(BIN)/python,$(PYTHON)) -m experiments.gpu_check $(FLAGS)

# Rebuilds the bundled model: a teacher, its parses of altered training sentences, then a student.
model: $(VENV)/installed
	$(BIN)/python -m experiments.fast_study --treebank $(EWT) --train-only teacher student
	cp build/fast-study/student/model.json build/fast-study/student/weights.safetensors swiftjax/data/en_ewt/

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# spaCy's model is not on PyPI. It comes from conda-forge if micromamba is here, or else from spaCy.
.venv-bench/installed-peers: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable . 'spacy==3.8.*' ufal.udpipe matplotlib
	if command -v micromamba; then \
	  micromamba create --yes --quiet --prefix $(CURDIR)/.venv-bench/model -c conda-forge --no-deps 'spacy-model-en_core_web_sm=3.8' && \
	  cp -r .venv-bench/model/en_core_web_sm* .venv-bench/lib/python*/site-packages/; \
	else .venv-bench/bin/python -m spacy download en_core_web_sm; fi
	touch $@
