PYTHON ?= python3
ENVIRONMENT := .venv/.installed
CPU_VLLM := .venv-vllm/wrapper/vllm

.PHONY: install demo test test-vllm test-services

install: $(ENVIRONMENT)

$(ENVIRONMENT): pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev,ray,postgresql]'
	touch $@

$(CPU_VLLM):
	PYTHON=$(PYTHON) scripts/install-cpu-vllm.sh .venv-vllm

demo: $(ENVIRONMENT) $(if $(shell command -v vllm),,$(CPU_VLLM))
	scripts/demo.sh

test: $(ENVIRONMENT)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	scripts/typecheck.sh
	.venv/bin/pytest --quiet --numprocesses 2 --dist worksteal

test-vllm: $(ENVIRONMENT) $(CPU_VLLM)
	.venv/bin/pytest --quiet -m vllm

test-services: $(ENVIRONMENT)
	.venv/bin/pytest --quiet -m services
