# One change, made in every package at once. A package whose task fails lands
# nothing, and the others go on.
#
#   heddle run migration.yaml --apply
#   heddle retry last --apply      # again, for only the packages that failed
name: migration
objective: Use the standard library's slices, min and max in place of hand-written loops and comparisons.
max_parallel: 8 # Mind the provider's rate limit.
defaults: {max_retries: 1}
tasks:
  # A command does the mechanical part, for nothing.
  - id: fix
    for_each: &packages [cart, price, stock]
    # Under -trimpath, Go would reuse a cached fix that names the files of another checkout.
    run: go fix -trimpath=false ./{{item}}
    writes: "{{item}}"

  # An agent does the rest. Each waits only for its own package.
  - id: finish
    for_each: *packages
    needs: fix.{{item}}
    tool: opencode
    prompt: >
      In package {{item}}, replace each remaining hand-written loop or comparison that slices,
      min or max can do. Keep the behaviour and the exported names. If there is none, say so.
    writes: "{{item}}"
    verify: go vet ./{{item}} && go test ./{{item}}

  - id: test
    needs: finish
    gate: true
    run: go build ./... && go test ./...
