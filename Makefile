# Every target sets up what it needs under .dev. Linux, Python 3.11 or newer, and make are enough.
PYTHON ?= python3
VENV := .dev/venv
COLLECTION := .dev/collections/ansible_collections/operatorless/k8s
# Left unquoted in recipes, so keep it free of the checkout's own path, which may hold spaces.
BIN := $(VENV)/bin
ON_ALL_CORES := --numprocesses auto --maxprocesses 4
# Called directly, because `ansible-test sanity` would first download an environment for it.
VALIDATE_MODULES := $(VENV)/lib/python3*/site-packages/ansible_test/_util/controller/sanity/validate-modules/validate.py

export PATH := $(CURDIR)/$(BIN):$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.dev/collections

.PHONY: demo setup lint docs schema test test-exhaustive test-reruns test-node test-events test-ecosystem test-upgrade test-molecule test-core-2.16 test-matrix bench clean

demo: $(VENV)/.demo
	$(BIN)/python -m tools.demo

setup: $(VENV)/.test

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/shellcheck .ci/run examples/platform/install.sh plugins/plugin_utils/*.sh tools/cluster/node/*.sh
	$(BIN)/python $(VALIDATE_MODULES) --arg-spec --collection ansible_collections/operatorless/k8s plugins/modules/*.py </dev/null
	$(BIN)/ansible-lint --offline </dev/null

docs: setup
	$(BIN)/python -m tools.docsite

schema: setup
	$(BIN)/python -m tools.schema

test: lint
	$(BIN)/python -m tools.cluster install
	$(BIN)/python -m pytest -m "not exhaustive" $(ON_ALL_CORES) --dist worksteal

test-exhaustive: setup
	$(BIN)/python -m tools.cluster install
	$(BIN)/python -m pytest -m "exhaustive and not rerun" $(ON_ALL_CORES) --dist worksteal

test-reruns: setup
	$(BIN)/python -m tools.cluster install
	$(BIN)/python -m pytest -m rerun $(ON_ALL_CORES) --dist worksteal

test-node: setup
	$(BIN)/python -m tools.cluster.node $(BIN)/python -m pytest tests/node -p no:cacheprovider

test-events: setup
	$(BIN)/python -m pytest tests/events

test-ecosystem: setup
	$(BIN)/python -m pytest tests/ecosystem $(ON_ALL_CORES)

# By file, because the tests of one file share an upgraded cluster.
test-upgrade: setup
	$(BIN)/python -m pytest tests/upgrade $(ON_ALL_CORES) --dist loadfile

test-molecule: setup
	$(BIN)/molecule test </dev/null

test-core-2.16: setup
	$(BIN)/python -m tools.matrix 2.16 $(addprefix tests/integration/,playbooks/test_playbooks.py playbooks/test_text.py playbooks/test_one_run.py \
	  playbooks/test_missing_plugins.py playbooks/test_plan.py playbooks/test_shared_variables.py guarantees/test_leaks.py guarantees/test_masking.py manifests/test_source_files.py connecting/test_interrupts.py) \
	  tests/ecosystem/test_awx.py::test_every_playbook_runs_on_the_credential

test-matrix: setup
	$(BIN)/python -m tools.matrix $(ONLY)

bench: setup
	$(BIN)/python -m tools.benchmarks $(ONLY)

clean:
	rm -rf .dev

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.13.15
	mkdir -p $(dir $(COLLECTION))
	ln -sfn ../../../.. $(COLLECTION)

$(VENV)/.%: requirements-%.txt requirements-demo.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV) --requirements $<
	touch $@
