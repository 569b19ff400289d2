BUF  := go tool -modfile=internal/tools/buf/go.mod buf
LINT := go tool -modfile=internal/tools/lint/go.mod golangci-lint

.PHONY: build test generate lint

build:
	CGO_ENABLED=0 go build -o bin/heddle .

test:
	go test $(TESTFLAGS) ./...

generate:
	$(BUF) generate

lint:
	$(BUF) lint
	go vet ./...
	$(LINT) run
