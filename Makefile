SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.ONESHELL:
.PHONY: help binary crds reference dist sandbox-up sandbox-reload sandbox-down demo lint test test-local test-azure test-e2e chaos bench papers

SANDBOX := deploy/sandbox/sandbox
BUILT := $(or $(CARGO_TARGET_DIR),target)/release/stowage
# Names a static binary to load into the sandbox, in place of building one.
BINARY ?= $(BUILT)
BUILD := $(if $(filter $(BUILT),$(BINARY)),binary)
LOCAL_SUITES := $(filter-out e2e chaos,$(patsubst tests/%/main.rs,%,$(wildcard tests/*/main.rs)))
WITH_TOOLS := tools=$$($(SANDBOX) tools); export PATH="$$tools:$$PATH"

# The rest of the recipe runs in a new sandbox that is installed from a release's files, and removed afterwards.
define IN_OWN_SANDBOX
$(SANDBOX) down
trap '$(SANDBOX) down' EXIT
$(if $(BUILD),$(MAKE) --no-print-directory binary)
deploy/dist.sh "$(BINARY)" target/test-dist
$(SANDBOX) up target/test-dist
. "$$STOWAGE_SANDBOX/env"
endef

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 16

# The runner is copied into users' containers, so it can rely on no C library. Only the last link differs from a
# plain release build, so the dependencies are built once.
binary: ## Build the static binary
	@command -v cargo >/dev/null || { echo "please install Rust: https://rustup.rs" >&2; exit 1; }
	command -v "$${CC:-cc}" >/dev/null || { echo "please install a C compiler: apt-get install gcc libc6-dev" >&2; exit 1; }
	cargo rustc --locked --release --bin stowage -- -C target-feature=+crt-static

crds: binary ## Regenerate crds/ and the chart's copy
	@for directory in crds charts/stowage/files/crds; do "$(BUILT)" crds --out $$directory; done

reference: ## Regenerate docs/reference
	@REGENERATE=1 cargo test --locked --release --test cli reference::

dist: $(BUILD) ## Put the release's files in dist/; IMAGE names the repository that you will push the image to
	@deploy/dist.sh "$(BINARY)" dist $(IMAGE)

sandbox-up: ## Start three clusters with Stowage in them, or upgrade those that run
	@$(SANDBOX) tools >/dev/null
	$(if $(BUILD),$(MAKE) --no-print-directory binary)
	$(SANDBOX) up "$(BINARY)"

sandbox-reload: $(BUILD) ## Load a new binary and chart into the sandbox; ONLY=hub or ONLY=agent narrows it
	@$(SANDBOX) reload "$(BINARY)" $(ONLY)

sandbox-down: ## Stop the sandbox and delete its state
	@$(SANDBOX) down

demo: sandbox-up ## Call variants across the three clusters, and check the result
	@. "$${STOWAGE_SANDBOX:-.sandbox}/env"
	examples/variant-calling/demo.sh

test: ## Run every check, with a sandbox of its own
	@$(MAKE) --no-print-directory -j1 lint test-local test-e2e

lint: ## Check format, lints and dependencies
	@$(WITH_TOOLS)
	cargo fmt --check
	shellcheck --external-sources --source-path SCRIPTDIR .ci/run $(SANDBOX) $$(find $(wildcard benches deploy examples tests) -name '*.sh')
	cargo machete
	cargo deny --locked check --hide-inclusion-graph licenses sources
	helm lint --quiet --strict --kube-version 1.34.0 charts/stowage
	cargo clippy --locked --release --all-targets -- --deny warnings
	cargo clippy --locked --release --test e2e --test chaos -- --deny warnings

test-local: ## Run the tests that need no cluster
	@$(WITH_TOOLS)
	promtool test rules tests/alerts/alerts.yaml
	# Unit tests compile the crate a second time, and optimising that would take minutes.
	cargo test --locked --release --lib --config profile.release.package.stowage.opt-level=0
	cargo test --locked --release --no-fail-fast $(LOCAL_SUITES:%=--test %)

test-azure: ## Run the storage tests against Azure's emulator, which npm fetches
	@npm install --silent --no-save --ignore-scripts --prefix target/azurite azurite@3.37.0
	export AZURITE=1 PATH="$(CURDIR)/target/azurite/node_modules/.bin:$$PATH"
	cargo test --locked --release --test dataplane -- --skip on_s3

test-e2e: SUITE := e2e
test-e2e: ## Run the end-to-end tests in a sandbox of their own; FILTER selects some
chaos: SUITE := chaos
chaos: export RUST_TEST_NOCAPTURE := 1
chaos: ## Likewise the slow fault tests: outages, and 30 runs while everything breaks
test-e2e chaos bench: export STOWAGE_SANDBOX := $(CURDIR)/.sandbox-test
# The tests take turns by themselves: see tests/e2e/harness/turn.rs.
test-e2e chaos: export RUST_TEST_THREADS := 500
test-e2e chaos:
	@cargo test --locked --release --test $(SUITE) --no-run
	$(IN_OWN_SANDBOX)
	cargo test --locked --release --test $(SUITE) -- $(FILTER) | sed -u '/has been running for over/d' ||
	  { $(SANDBOX) logs; exit 1; }

bench: ## Time planning, scraping, copying and runs; ONLY selects rows of the last, and skips the others
	@$(WITH_TOOLS)
	cargo bench --locked --bench cluster --no-run
	$(if $(ONLY),,cargo bench --locked --bench planning --bench scrape --bench copy)
	$(IN_OWN_SANDBOX)
	cargo bench --locked --bench cluster -- $(ONLY)

papers: ## Rerun the papers' experiments, in a few minutes; ONLY selects some
	cargo bench --locked --bench papers -- $(ONLY)
