# Needs no key and no agent tool: `make demo` runs it.
name: modernise
workspace: .
tasks:
  # Three tasks with separate scopes, so they run at once and need no merge.
  - id: fix
    for_each: [cart, price, stock]
    # Under -trimpath, Go would reuse a cached fix that names the files of another checkout.
    run: go fix -trimpath=false ./{{item}}
    writes: "{{item}}"
  - id: reference
    needs: fix
    run: for package in cart price stock; do go doc -all ./$package; done > API.txt
    writes: API.txt
  - id: test
    needs: [fix, reference]
    gate: true
    run: go test ./...
