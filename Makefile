PYTHON ?= python3
VENV ?= .venv
# The folder that the paths in experiments/recipes/recipes.toml start from.
DATA ?= ../shared
# The folder of UD English EWT, for `bench`, `model` and the studies of `fast`.
EWT ?= $(DATA)/treebanks/en_ewt
# The same at release 1.3, for the replication.
EWT13 ?= $(DATA)/treebanks/en_ewt-1.3
# UD Latin Perseus, for the study of non-projective parsing.
LATIN ?= $(DATA)/treebanks/la_perseus
# The folder that holds the five treebanks of `languages`.
TREEBANKS ?= $(DATA)/treebanks
# The folder of the unlabelled text that is not in nltk_data, for `model`.
TEXT ?= $(DATA)/text
# The folder of the CRAFT articles and the court decisions, for `bench` and `model`.
GENRES ?= $(DATA)/genres
# The text that `bench` parses. No model may have been trained on it.
BENCH_TEXT ?= $(EWT)/en_ewt-ud-test.conllu build/later-decisions.jsonl $(GENRES)/craft-dev.conllu.xz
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

.PHONY: demo test test-all lint bench bench-host languages gpu-check launches count-launches parity accurate-model model models measure-models table1 beam vectors full-size ptb capacity objectives latin beam-check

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

bench: $(BENCH_INSTALLED) $(filter build/%,$(BENCH_TEXT))
	$(BENCH) $(FLAGS)

bench-host: $(BENCH_INSTALLED) $(filter build/%,$(BENCH_TEXT))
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
WORK = build/models
CODES ?= de es fr it ja ko nl pt ru zh
RECIPES = $(BIN)/python -m experiments.recipes
ENGLISH = $(BIN)/python -m experiments.english
CORPORA = $(WORK)/en/corpora
bundle = $(ENGLISH).bundle $(WORK)/en/$(1) en-$(1) --train $(GOLD) --dev $(DEV)

models: $(WORK)/prepared
	$(RECIPES).teacher $(WORK) $(FLAGS)
	$(RECIPES).students $(DATA) $(WORK) $(CODES)
	$(RECIPES).package $(DATA) $(WORK) $(CODES)

measure-models: $(WORK)/prepared $(BENCH_INSTALLED)
	$(BENCH_PYTHON) -m experiments.recipes.measure $(DATA) $(WORK) --languages $(CODES) $(FLAGS)

accurate-model: $(VENV)/installed-dev
	$(BIN)/swiftjax train --treebank $(EWT) --preset adapters --no-splitter --no-lemmas --devices 1 --out $(WORK)/en/accurate --resume $(FLAGS)
	$(call bundle,accurate)

model: $(WORK)/en/text.tok
	$(RECIPES).students $(DATA) $(WORK) en
	$(ENGLISH).components $(WORK)/en/fast --train $(GOLD) --craft $(GENRES)/craft-train.conllu.xz --corpora $(CORPORA) --text $(TEXT)
	$(call bundle,fast)
	$(call bundle,balanced)

$(WORK)/prepared: experiments/recipes/recipes.toml | $(VENV)/installed-dev
	$(RECIPES).treebanks $(DATA) $(WORK)
	touch $@

$(WORK)/en/text.tok: | $(CORPORA) $(VENV)/installed-dev
	$(ENGLISH).student_text $(CORPORA) $@ --share 0.5 --text $(TEXT) --genres $(GENRES) --held-out $(WORK)/en/held-out \
	  --exclude $(wildcard $(foreach folder,$(EWT) $(EWT13),$(folder)/*dev.conllu $(folder)/*test.conllu))

$(CORPORA):
	micromamba create --yes --quiet --prefix $(CURDIR)/$(WORK)/nltk -c conda-forge --no-deps nltk_data=2022.05.27
	mkdir -p $(@D)
	ln -s ../nltk/lib/nltk_data/corpora $@

# The students learnt from the first twenty.
build/later-decisions.jsonl:
	mkdir -p build
	xz --decompress --stdout $(GENRES)/decisions.jsonl.xz | tail -n +21 > $@.partial
	mv $@.partial $@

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
	$(call install_spacy_model,de_core_news_sm)
	touch $@

build/vectors-100.txt:
	$(MAKE) .venv-bench/installed-peers
	$(call install_spacy_model,en_core_web_lg)
	mkdir -p build
	.venv-bench/bin/python -m experiments.stand_in_vectors en_core_web_lg $(EWT13) $@
