# Needs opencode on PATH, logged in to a provider: `make demo-opencode` runs it.
name: tests
objective: Give every package of this shop a test.
workspace: .
tasks:
  - id: write
    for_each: [price, stock]
    tool: opencode # Add `model: provider/model` to choose one.
    prompt: Write table tests for package {{item}}, edge cases included.
    writes: "{{item}}/*_test.go"
    verify: go test ./{{item}}
    max_retries: 1
  - id: test
    needs: write
    gate: true
    run: go vet ./... && go test ./...
