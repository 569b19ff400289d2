BUF  := go tool -modfile=internal/tools/buf/go.mod buf
LINT := go tool -modfile=internal/tools/lint/go.mod golangci-lint

.PHONY: build demo demo-opencode test soak generate check-generated lint

build:
	CGO_ENABLED=0 go build -o bin/heddle .

demo: build
	@examples/demo.sh "$(CURDIR)/bin/heddle" heddle.yaml

demo-opencode: build
	@examples/demo.sh "$(CURDIR)/bin/heddle" opencode.yaml

test:
	go test $(TESTFLAGS) ./...

# Each soak starts from a new seed. A failure prints the flags that repeat it.
SOAK_STEPS ?= 10000000
soak:
	go test -v -count=1 -timeout 0 -run 'TestSimulation$$' ./controlplane/internal/ledger -sim.steps=$(SOAK_STEPS) -sim.seed=$$(date +%s)

generate:
	$(BUF) generate

check-generated:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(BUF) generate -o "$$fresh" && \
	for file in $$({ find . -name '*.pb.go'; cd "$$fresh" && find . -name '*.pb.go'; } | sort -u); do \
		cmp -s "$$file" "$$fresh/$$file" || { echo "$$file is stale; run make generate" >&2; exit 1; }; \
	done
	go mod tidy -diff

lint:
	$(BUF) lint
	go vet -tags tools,hosts ./...
	GOOS=darwin go build ./...
	$(LINT) run
