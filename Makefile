PYTHON ?= python3
ENVIRONMENT := .venv/.installed
CPU_VLLM := .venv-vllm/wrapper/vllm
VLLM_036 := .venv-vllm/wrapper/vllm-0.36
DRAFTS := .venv-vllm/drafts
BUILD := scripts/cpu-vllm

.PHONY: install demo test vllm-builds test-vllm test-services check-vllm

install: $(ENVIRONMENT)

$(ENVIRONMENT): pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev,ray,postgresql]'
	touch $@

$(CPU_VLLM): $(BUILD)/install.sh $(BUILD)/common.sh $(BUILD)/mended_sampling.py $(BUILD)/planted_faults.py
	PYTHON=$(PYTHON) $(BUILD)/install.sh .venv-vllm

$(VLLM_036): $(BUILD)/install-0.36.sh $(wildcard $(BUILD)/interpreted_triton/*.py) $(CPU_VLLM)
	$(BUILD)/install-0.36.sh .venv-vllm

$(DRAFTS): $(BUILD)/train.sh $(wildcard $(BUILD)/training/*.py) scripts/demo-prompts.jsonl | $(CPU_VLLM)
	$(BUILD)/train.sh .venv-vllm

demo: $(ENVIRONMENT) $(if $(shell command -v vllm),,$(CPU_VLLM))
	scripts/demo.sh

test: $(ENVIRONMENT)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	scripts/typecheck.sh
	.venv/bin/pytest --quiet --numprocesses 2 --dist worksteal

vllm-builds: $(CPU_VLLM) $(VLLM_036) $(DRAFTS)

test-vllm: $(ENVIRONMENT) vllm-builds
	.venv/bin/pytest --quiet -m vllm --numprocesses 2 --dist loadgroup

test-services: $(ENVIRONMENT)
	.venv/bin/pytest --quiet -m services

check-vllm: $(ENVIRONMENT)
	.venv/bin/python -m scripts.vllm_check
