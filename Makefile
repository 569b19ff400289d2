BUF  := go tool -modfile=internal/dev/toolchain/buf/go.mod buf
LINT := go tool -modfile=internal/dev/toolchain/lint/go.mod golangci-lint

# Only the race detector needs cgo. With it, tests would compile the dependencies
# once for themselves and once more for the binary that they run.
export CGO_ENABLED := $(if $(filter -race,$(TESTFLAGS)),1,0)

.PHONY: build dist check-dist demo demo-opencode test soak fuzz generate check-generated lint fixture proto-image

build:
	go build -o bin/heddle .

VERSION   ?= $(shell git describe --tags --always --dirty 2> /dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
SHA256SUM  = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

# An archive for each platform, and their checksums.
dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=heddle-$(VERSION)-$$os-$$arch; \
		echo "dist/$$name.tar.gz"; \
		GOOS=$$os GOARCH=$$arch go build -trimpath -o "dist/$$name/heddle" \
			-ldflags "-s -w -X github.com/heddle-run/heddle/internal/base/version.release=$(VERSION)" .; \
		cp README.md examples/deploy/heddle* "dist/$$name"; \
		COPYFILE_DISABLE=1 tar -C dist --numeric-owner -czf "dist/$$name.tar.gz" "$$name"; \
		rm -r "dist/$$name"; \
	done
	cd dist && $(SHA256SUM) *.tar.gz > SHA256SUMS

# Builds this machine's archive, runs its binary and verifies its units, and tries each way
# to install. Needs root and systemd.
check-dist:
	$(MAKE) dist PLATFORMS=linux/$$(go env GOARCH)
	.ci/check-dist "$(VERSION)"
	.ci/check-install

demo: build
	@examples/demo.sh "$(CURDIR)/bin/heddle" heddle.yaml

demo-opencode: build
	@examples/demo.sh "$(CURDIR)/bin/heddle" opencode.yaml

PACKAGES ?= ./...
# On a busy machine the transcripts outlast Go's own limit of ten minutes.
test:
	go test -timeout 30m $(TESTFLAGS) $(PACKAGES)

# Each soak starts from a new seed. A failure prints the flags that repeat it.
SOAK_STEPS ?= 10000000
soak:
	go test -v -count=1 -timeout 0 -run 'TestSimulation$$' ./controlplane/internal/ledger -sim.steps=$(SOAK_STEPS) -sim.seed=$$(date +%s)

# Each fuzz target in turn. An input that fails is left in its package's testdata/fuzz, where it is a test.
FUZZTIME ?= 2m
fuzz:
	@set -e; grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		go test $(TESTFLAGS) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "$${file%/*}"; \
	done

generate:
	$(BUF) generate
	go test -count=1 ./internal/ui/cli -run TheReferenceIsCurrent -write-reference

check-generated:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(BUF) generate -o "$$fresh" && \
	for file in $$({ find . -name '*.pb.go'; cd "$$fresh" && find . -name '*.pb.go'; } | sort -u); do \
		cmp -s "$$file" "$$fresh/$$file" || { echo "$$file is stale; run make generate" >&2; exit 1; }; \
	done
	go mod tidy -diff

# The stored fixture of the current format. One that was released stays as it is.
fixture:
	go test -count=1 ./controlplane -run Fixture -write-fixture

# The API and the stored messages that lint holds later changes to. Renew it at each release.
PROTO_IMAGE := proto/released.binpb
proto-image:
	$(BUF) build --exclude-source-info -o $(PROTO_IMAGE)

lint:
	$(BUF) lint
	@# As one image: module by module, buf would miss each one's files in the other.
	$(BUF) build -o - | $(BUF) breaking - --against $(PROTO_IMAGE) --config '{"version": "v2", "breaking": {"use": ["FILE"]}}'
	go vet -tags tools,projects,hosts,live,cluster,web,bench,forge,traces ./...
	GOOS=darwin go build -gcflags='all=-N -l -dwarf=false' ./...
	$(LINT) run

OPENCODE_VERSION := 1.18.33
KILO_VERSION     := 7.7.7
CLAUDE_VERSION   := 2.1.358
CODEX_VERSION    := 0.177.3
QWEN_VERSION     := 0.15.10
AGENT_TOOLS      ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/heddle/agent-tools
AGENT_STAMP      := installed-opencode-$(OPENCODE_VERSION)-kilo-$(KILO_VERSION)-claude-$(CLAUDE_VERSION)-codex-$(CODEX_VERSION)-qwen-$(QWEN_VERSION)

.PHONY: test-tools test-projects test-hosts test-units test-cluster test-live test-web test-forge test-traces install-gitea bench bench-cluster

# The real opencode, kilo, Claude Code, Codex and Qwen Code against a scripted model. The first four need their
# install scripts.
test-tools:
	@command -v npm > /dev/null || { echo "make test-tools needs npm and node; on Debian: apt-get install -y npm" >&2; exit 1; }
	@mkdir -p "$(AGENT_TOOLS)" && cd "$(AGENT_TOOLS)" && if [ ! -e $(AGENT_STAMP) ]; then \
		rm -f installed-opencode-* && \
		echo '{"allowScripts":{"opencode-ai":true,"@kilocode/cli":true,"@anthropic-ai/claude-code":true,"@openai/codex":true}}' > package.json && \
		npm install --no-audit --no-fund --save-exact opencode-ai@$(OPENCODE_VERSION) @kilocode/cli@$(KILO_VERSION) \
			@anthropic-ai/claude-code@$(CLAUDE_VERSION) @openai/codex@$(CODEX_VERSION) @qwen-code/qwen-code@$(QWEN_VERSION) && \
		touch $(AGENT_STAMP); \
	fi
	go test $(TESTFLAGS) -count=1 -timeout 20m -tags tools ./internal/dev/e2e/tools -agent-tools "$$(cd "$(AGENT_TOOLS)" && pwd)/node_modules/.bin"

# Real builds on warm checkouts, and at both levels of the sandbox. Needs npm, python3 with pip and venv,
# and the system's own cargo and Chromium.
test-projects:
	go test $(TESTFLAGS) -count=1 -tags projects -run RealProjects ./internal/dev/e2e/proof ./internal/dev/e2e/sandbox ./internal/dev/e2e/guides

# Faults between network namespaces, full disks and Git LFS. Needs root, iproute2, nftables, strace and git-lfs.
# SEED=N chooses another workload and schedule of faults.
test-hosts:
	go test $(TESTFLAGS) -count=1 -tags hosts ./internal/dev/e2e/hosts -seed $(or $(SEED),1)

# The shipped units under a real systemd, in namespaces and a cgroup of the test's own. Needs root, systemd and weed.
test-units:
	go test $(TESTFLAGS) -count=1 -tags hosts ./internal/dev/e2e/units

# Blobs in a bucket, and several controllers. Needs SeaweedFS's weed on PATH, and what test-hosts needs.
test-cluster:
	go test $(TESTFLAGS) -count=1 -tags cluster -run TestS3 ./controlplane
	go test $(TESTFLAGS) -count=1 -timeout 20m -parallel 4 -tags cluster ./internal/dev/e2e/cluster

# Every figure of docs/performance.md. BENCH=Chain chooses some. Linux only.
bench:
	go test -timeout 0 -tags bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime $(or $(ROUNDS),5)x ./internal/dev/e2e/bench

# The figures of docs/reference/scaling.md. Needs `weed` on PATH.
bench-cluster:
	go test -timeout 0 -tags cluster -run '^$$' -bench . -benchtime $(or $(ROUNDS),10)x ./internal/dev/e2e/cluster

# One small task at each provider whose key is set, for under a dollar each. Without any, it says what to set.
test-live:
	go test $(TESTFLAGS) -v -count=1 -timeout 1h -tags live ./internal/dev/e2e/live

# The page of `heddle ui` in the Chromium on PATH. SHOTS=DIR keeps a screenshot of each view.
test-web:
	go test $(TESTFLAGS) -count=1 -tags web ./internal/dev/e2e/web -shots "$(abspath $(SHOTS))"

# Traces, against the OpenTelemetry collector's own receiver.
test-traces:
	go build -C internal/dev/toolchain/collector -o "$(CURDIR)/bin/collector" .
	go test $(TESTFLAGS) -count=1 -tags traces ./internal/dev/e2e/traces -collector "$(CURDIR)/bin/collector"

GITEA_VERSION   := 1.25.5
GRPCURL_VERSION := 1.9.3
GITEA           := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/heddle/gitea
GITEA_STAMP     := $(GITEA)/installed-gitea-$(GITEA_VERSION)-grpcurl-$(GRPCURL_VERSION)

# The tests look here first, and then on PATH. The folder has a git of its own, so it is not for PATH.
install-gitea:
	@[ -e "$(GITEA_STAMP)" ] || { \
		micromamba create -y -q -p "$(GITEA)" -c conda-forge gitea=$(GITEA_VERSION) grpcurl=$(GRPCURL_VERSION) && \
		touch "$(GITEA_STAMP)"; }

# Pull requests, triggers and the thin client, with a real Gitea and grpcurl. Needs git-lfs, and
# micromamba unless both are on PATH. It runs only the tests that are in files with the tag.
FORGE_FILES = $(shell grep -rlx --include='*_test.go' '//go:build forge' .)
test-forge: $(if $(shell command -v micromamba),install-gitea)
	go test $(TESTFLAGS) -count=1 -tags forge $(sort $(dir $(FORGE_FILES))) \
		-run "^($$(sed -n 's/^func \(Test[A-Za-z0-9_]*\)(t .*/\1/p' $(FORGE_FILES) | paste -sd '|' -))$$"
