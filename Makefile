PYTHON ?= python3
VENV ?= .venv
# The folder of UD English EWT, for `bench`, `model` and the studies of `fast`.
EWT ?= ../shared/treebanks/en_ewt
# The same at release 1.3, for the replication.
EWT13 ?= ../shared/treebanks/en_ewt-1.3
# UD Latin Perseus, for the study of non-projective parsing.
LATIN ?= ../shared/treebanks/la_perseus
# The folder that holds the five treebanks of `languages`.
TREEBANKS ?= ../shared/treebanks
# Tokenised sentences of Wikipedia, for `model`.
WIKIPEDIA ?= ../shared/text/wikipedia.tok.xz
GOLD = $(EWT)/en_ewt-ud-train.conllu
DEV = $(EWT)/en_ewt-ud-dev.conllu
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet
PYTEST = $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# For what must work with no network: this installs nothing.
READY_PYTHON := $(if $(wildcard $(VENV)/installed*),$(BIN)/python,$(PYTHON))
SWEEP = -m swiftjax.sweep experiments/studies/$@.toml --work-dir build/studies

.PHONY: demo test test-all lint bench bench-documents bench-models bench-compiling bench-host languages gpu-check launches count-launches parity accurate-model model table1 beam vectors full-size ptb capacity objectives latin

demo: $(VENV)/installed
	$(BIN)/swiftjax parse docs/example.conllu

test: $(VENV)/installed-dev
	$(PYTEST) -m "not slow"

test-all: $(VENV)/installed-ray
	$(PYTEST)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: bench-documents bench-models bench-compiling bench-host
	.venv-bench/bin/python -m experiments.bench --treebank $(EWT) $(FLAGS)

bench-documents: .venv-bench/installed-peers
	.venv-bench/bin/python -m experiments.bench.documents --treebank $(EWT)

bench-models: $(VENV)/installed-dev
	$(BIN)/python -m experiments.bench.models --treebank $(EWT)

bench-compiling: $(VENV)/installed-dev
	$(BIN)/python -m experiments.bench.compiling --treebank $(EWT)

bench-host: $(VENV)/installed-dev
	$(BIN)/python -m experiments.bench.host --treebank $(EWT) --out experiments/results/host.json

languages: .venv-bench/installed-peers
	.venv-bench/bin/python -m experiments.languages $(TREEBANKS) $(FLAGS)

gpu-check:
	$(READY_PYTHON) -m experiments.gpu_check $(FLAGS)

# In an environment of its own, since JAX warns at every start of a plugin that finds no card.
launches:
	$(MAKE) count-launches VENV=$(or $(LAUNCHES_VENV),.venv-launches)

count-launches: $(VENV)/installed-compiler
	$(BIN)/python -m experiments.launches $(FLAGS)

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
	$(BIN)/swiftjax train --treebank $(EWT) --no-pseudo-projective --scorer additive --devices 1 --out $(@D).partial --resume \
	  --tag-columns upos xpos --epochs 20 --no-splitter --no-lemmas --no-once-only --no-sparse-updates
	mv $(@D).partial $(@D)

parity:
	$(PYTHON) -m venv .venv-parity
	.venv-parity/bin/python -m pip install --quiet --editable . torch transformers
	.venv-parity/bin/python -m experiments.encoder_parity

# These two rebuild the package's models. After a kill, the same command goes on.
accurate-model: $(VENV)/installed-dev
	$(BIN)/swiftjax train --treebank $(EWT) --preset adapters --no-splitter --devices 1 --out $(WORK)/teacher --resume $(FLAGS)
	$(BIN)/python -m experiments.bundle $(WORK)/teacher en-accurate --dev $(DEV)

# How much text en-accurate labels, and the commit whose bundled model the student starts from.
WORDS ?= 2400000
START = d6c8c82
WORK = build/model
STUDENT_DATA = $(GOLD) $(GOLD) $(GOLD) $(WORK)/silver.conllu
MORE_WORDS = $(BIN)/python -m experiments.more_words --vectors $(WORK)/vectors --train $(GOLD) $(WORK)/silver.conllu --
from_conda = micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) -c conda-forge --no-deps '$(1)' && touch $@

model: $(WORK)/start/weights.safetensors
	$(BIN)/swiftjax train --init $(<D) --train $(STUDENT_DATA) --dev $(DEV) --out $(WORK)/student --resume \
	  --once-only --sparse-updates --float16-weights --no-splitter --no-lemmas --devices 1 \
	  --epochs 10 --learning-rate 0.003 --batch-size 2048 --dropout 0.1 --word-dropout 0.2 $(FLAGS)
	$(MORE_WORDS) refit $(WORK)/student $(WORK)/refitted
	$(BIN)/python -m experiments.bundle $(WORK)/refitted en-fast --dev $(DEV)

$(WORK)/start/weights.safetensors: $(WORK)/silver.conllu $(WORK)/vectors/installed
	mkdir -p $(WORK)/earlier
	git archive $(START):swiftjax/data/en_ewt | tar -x -C $(WORK)/earlier
	$(MORE_WORDS) add $(WORK)/earlier $(@D)

$(WORK)/silver.conllu: $(WORK)/text.tok
	$(BIN)/swiftjax parse --model en-accurate --tags upos,xpos,feats $< -o $@ --work-dir $(WORK)/parts --part-bytes 1000000

$(WORK)/text.tok: $(WORK)/nltk/installed | $(VENV)/installed-dev
	$(BIN)/python -m experiments.student_text $(<D)/lib/nltk_data/corpora $@ --wikipedia $(WIKIPEDIA) --words $(WORDS) \
	  --held-out $(WORK)/held-out --exclude $(wildcard $(foreach folder,$(EWT) $(EWT13),$(folder)/*dev.conllu $(folder)/*test.conllu))

$(WORK)/nltk/installed:
	$(call from_conda,nltk_data=2022.05.27)

$(WORK)/vectors/installed:
	$(call from_conda,spacy-model-en_core_web_lg=3.8)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@

# Ray is large, and only a slow test needs it.
$(VENV)/installed-ray: $(VENV)/installed-dev
	$(INSTALL) --editable '.[dev,ray]'
	touch $@

# XLA's compiler for NVIDIA cards, and `ptxas`, without the libraries that only a real card needs.
$(VENV)/installed-compiler: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable . 'nvidia-cuda-nvcc>=13,<14'
	$(INSTALL) "jax-cuda13-plugin==$$($(BIN)/python -c 'import jax; print(jax.__version__)')"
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
	.venv-bench/bin/python -m pip install --quiet --editable '.[encoder,parquet,spacy]' psutil ufal.udpipe udtools
	$(call install_spacy_model,en_core_web_sm)
	touch $@

build/vectors-100.txt:
	$(MAKE) .venv-bench/installed-peers
	$(call install_spacy_model,en_core_web_lg)
	mkdir -p build
	.venv-bench/bin/python -m experiments.stand_in_vectors en_core_web_lg $(EWT13) $@
