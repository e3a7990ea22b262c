PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PEER_PATH := $(CURDIR)/.peers/node_modules/.bin:$(CURDIR)/.peers/node/bin:$$PATH:$(CURDIR)/.peers/schemathesis/bin

.PHONY: bench demo test lint wheel peers peer-needs peer-programs constraints

demo: .venv/runtime
	$(BIN)/toolfarm demo

test: .venv/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the demo outside the checkout: installed from the wheel, which is built from the sdist, and from a git URL.
# Each dependency is at its lower bound, and the tests that lean most on the dependencies are run there too.
LOWEST_TESTS := tests/test_models.py tests/farms tests/serving/test_mcp.py tests/serving/test_control.py \
	tests/sql/test_engine.py tests/traces/test_definitions.py tests/manual/test_pages.py

wheel: .venv/installed
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m build --outdir "$$away" . >"$$away/log" 2>&1 || { cat "$$away/log"; exit 1; }; \
	$(BIN)/python scripts/lowest_versions.py >"$$away/lowest.txt"; \
	grep -iE '^(pytest|pytest-asyncio|hypothesis|psutil)==' constraints.txt >>"$$away/lowest.txt"; \
	$(PYTHON) -m venv "$$away/venv"; \
	"$$away/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$$away/lowest.txt" "$$away"/*.whl; \
	"$$away/venv/bin/pytest" -q -p no:cacheprovider $(LOWEST_TESTS); \
	cd "$$away"; venv/bin/toolfarm demo; \
	venv/bin/pip install --quiet --disable-pip-version-check --no-deps --force-reinstall "git+file://$(CURDIR)"; \
	venv/bin/toolfarm demo --out from-git --json >"$$away/log"

# Tests against outside programs. Besides Python they need Chromium, and Node 22 or micromamba.
peers: peer-needs
	PATH="$(PEER_PATH)" $(BIN)/pytest -q -m peers

peer-needs: .venv/peers peer-programs

peer-programs: .peers/schemathesis/installed .peers/installed .peers/harbor/installed

# Speed and memory, beside peers. RECORDINGS names the service whose calls are measured: see docs/performance.md.
bench: .venv/installed .peers/fastmcp/installed
	$(BIN)/python benchmarks/speed/run.py --fastmcp .peers/fastmcp/bin/python $(RECORDINGS)

# Rewrites constraints.txt from the newest versions that pyproject.toml allows.
constraints:
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; $(PYTHON) -m venv "$$away"; \
	"$$away/bin/pip" install --quiet --editable '.[dev,peers]'; \
	"$$away/bin/pip" freeze --exclude-editable >constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "toolfarm needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing toolfarm into .venv, which takes about a minute."
	$(PIP) --editable .
	touch $@

.venv/installed: .venv/runtime
	@echo "Installing the development tools into .venv."
	$(PIP) --editable '.[dev]'
	touch $@

.venv/peers: .venv/installed
	$(PIP) --editable '.[peers]'
	touch $@

NODE_PEERS := @modelcontextprotocol/inspector@2.12.0 @modelcontextprotocol/conformance@0.2.0-alpha.12 \
	@modelcontextprotocol/server-memory@2026.8.31 axe-core@4.14.1

.peers/installed: Makefile | .peers/node
	PATH="$(PEER_PATH)" npm install --prefix .peers --no-audit --no-fund --no-package-lock --loglevel=error $(NODE_PEERS)
	touch $@

# The conformance suite needs Node 22. Where the machine has an older one, conda-forge's stands in.
.peers/node:
	if node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null; then mkdir -p $@; \
	else micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge nodejs=22; fi

# Harbor needs Python 3.12 or newer, and an environment of its own.
.peers/harbor/installed:
	if $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then $(PYTHON) -m venv $(@D); \
	else micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=3.12 pip; fi
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile harbor==0.26.0
	touch $@

# It needs an older jsonschema-rs than toolfarm's.
.peers/schemathesis/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check schemathesis==4.32.5
	touch $@

.peers/fastmcp/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check fastmcp==4.2.10 httptools uvloop
	touch $@
