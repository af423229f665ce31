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
# The folder of the unlabelled text that is not in nltk_data, for `model`.
TEXT ?= ../shared/text
# The folder of the CRAFT articles and the court decisions, for `bench`.
GENRES ?= ../shared/genres
# The text that `bench` parses. No model may have been trained or tuned on it.
BENCH_TEXT ?= $(EWT)/en_ewt-ud-test.conllu $(GENRES)/decisions.jsonl.xz $(GENRES)/craft-train.conllu.xz $(GENRES)/craft-dev.conllu.xz
# The name or the folder of spaCy's model, and the environment that `bench` runs in.
SPACY_MODEL ?= en_core_web_sm
BENCH_PYTHON ?= .venv-bench/bin/python
GOLD = $(EWT)/en_ewt-ud-train.conllu
DEV = $(EWT)/en_ewt-ud-dev.conllu
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet
PYTEST = $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# For what must work with no network: this installs nothing.
READY_PYTHON := $(if $(wildcard $(VENV)/installed*),$(BIN)/python,$(PYTHON))
SWEEP = -m swiftjax.sweep experiments/studies/$@.toml --work-dir build/studies

.PHONY: demo test test-all lint bench bench-host languages gpu-check launches count-launches parity accurate-model model fast-model balanced-model table1 beam vectors full-size ptb capacity objectives latin beam-check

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

# FLAGS="--only batches calls threads" runs some sections, and merges them into the saved report.
BENCH = $(BENCH_PYTHON) -m experiments.bench --treebank $(EWT) --text $(BENCH_TEXT) --spacy-model $(SPACY_MODEL)
# An environment of your own is left as it is.
BENCH_INSTALLED = $(if $(filter .venv-bench/%,$(BENCH_PYTHON)),.venv-bench/installed-peers)

bench: $(BENCH_INSTALLED)
	$(BENCH) $(FLAGS)

bench-host: $(BENCH_INSTALLED)
	$(BENCH) --only host $(FLAGS)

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

beam-check: $(VENV)/installed
	$(BIN)/python -m experiments.beam_check --treebank $(TREEBANKS)/vi_vtb $(FLAGS)

ptb: $(VENV)/installed
	$(BIN)/python $(SWEEP) --out build/ptb/sweep $(FLAGS)

capacity objectives: $(VENV)/installed
	$(BIN)/python $(SWEEP) --treebank $(EWT) --out experiments/results/$@ $(FLAGS)

objectives: build/local-model/weights.safetensors

latin: $(VENV)/installed
	$(BIN)/python $(SWEEP) --treebank $(LATIN) --out experiments/results/$@ $(FLAGS)

build/local-model/weights.safetensors: | $(VENV)/installed
	$(BIN)/swiftjax train --treebank $(EWT) --no-pseudo-projective --architecture lstm --scorer additive --devices 1 --out $(@D).partial --resume \
	  --tag-columns upos xpos --epochs 20 --no-splitter --no-lemmas --no-once-only --no-agreement --no-sparse-updates
	mv $(@D).partial $(@D)

parity:
	$(PYTHON) -m venv .venv-parity
	.venv-parity/bin/python -m pip install --quiet --editable . torch transformers
	.venv-parity/bin/python -m experiments.encoder_parity

# These rebuild the package's models. After a kill, the same command goes on.
WORK = build/model
CORPORA = $(WORK)/nltk/lib/nltk_data/corpora
RECIPE = $(BIN)/python -m experiments.english
STUDENT = $(BIN)/swiftjax train --train $(GOLD) $(GOLD) $(GOLD) $(WORK)/edited.conllu --dev $(DEV) \
  --vectors $(WORK)/vectors.txt --resume --devices 1 --no-splitter --no-lemmas \
  --no-pseudo-projective --float16-weights --min-count 14 --batch-size 2048 --weight-decay 0.02 $(FLAGS)
bundle = $(RECIPE).bundle $(WORK)/$(1) $(2) --train $(GOLD) --dev $(DEV)

accurate-model: $(VENV)/installed-dev
	$(BIN)/swiftjax train --treebank $(EWT) --preset adapters --no-splitter --no-lemmas --devices 1 --out $(WORK)/teacher --resume $(FLAGS)
	$(call bundle,teacher,en-accurate)

model: fast-model balanced-model

fast-model: $(WORK)/edited.conllu $(WORK)/vectors.txt
	$(STUDENT) --out $(WORK)/fast --epochs 24 --learning-rate 0.005 --dropout 0.1
	$(RECIPE).components $(WORK)/fast --train $(GOLD) --wordnet $(CORPORA)/wordnet
	$(call bundle,fast,en-fast) --words $(WORK)/vectors.txt

balanced-model: $(WORK)/edited.conllu $(WORK)/vectors.txt
	$(STUDENT) --out $(WORK)/balanced --epochs 12 --learning-rate 0.003 --dropout 0.2 \
	  --hidden-size 128 --parser-layers 3 --dense-size 128 --bfloat16
	$(call bundle,balanced,en-balanced) --words $(WORK)/vectors.txt

$(WORK)/vectors.txt: $(WORK)/silver.conllu
	$(RECIPE).vectors $@ --train $(GOLD) $<

$(WORK)/edited.conllu: $(WORK)/silver.conllu
	$(RECIPE).edited_trees $< $@ --gold $(GOLD) --wordnet $(CORPORA)/wordnet

$(WORK)/silver.conllu: $(WORK)/text.tok
	$(BIN)/swiftjax parse --model en-accurate $< -o $@ --work-dir $(WORK)/parts --part-bytes 1000000

$(WORK)/text.tok: $(WORK)/nltk/installed | $(VENV)/installed-dev
	$(RECIPE).student_text $(CORPORA) $@ --text $(TEXT) --held-out $(WORK)/held-out \
	  --exclude $(wildcard $(foreach folder,$(EWT) $(EWT13),$(folder)/*dev.conllu $(folder)/*test.conllu))

$(WORK)/nltk/installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) -c conda-forge --no-deps nltk_data=2022.05.27
	touch $@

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
