PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run browser test lint fresh

# Every extra and every developer's tool. `make run` installs only what a run needs.
install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) install.py dev
	touch $@ .venv/.runnable

.venv/.runnable: pyproject.toml
	$(PYTHON) install.py
	touch $@

run: .venv/.runnable
	$(BIN)/hitl run runs/first

# The browser tests need Chromium: the one on PATH, Debian's if we may install it, or else Playwright's.
browser: install
	@if command -v chromium >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]; then apt-get update -qq && apt-get install -y -qq chromium; \
	else $(BIN)/playwright install chromium; fi

test: browser
	$(BIN)/pytest -q -n 2 --dist loadfile

# Installs the last commit outside the checkout, from a wheel and from git, and uses each install.
fresh: install
	$(BIN)/python experiments/fresh_install.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p hitl
	$(BIN)/lint-imports --no-cache
