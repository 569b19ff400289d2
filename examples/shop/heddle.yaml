# Needs no key and no agent tool: `make demo` runs it. Commands stand in for agents.
name: modernise
workspace: .
tasks:
  # Three tasks with separate scopes, so they run at once and need no merge.
  - id: fix
    for_each: [cart, price, stock]
    # Under -trimpath, Go would reuse a cached fix that names the files of another checkout.
    run: go fix -trimpath=false ./{{item}}
    writes: "{{item}}"

  # A mistake that agents make: it breaks the discount, and deletes the test that would tell.
  # Heddle stops it, and nothing of it lands.
  - id: shortcut
    needs: fix.cart
    run: sed 's/cents, 50/cents, 0/' cart/cart.go > cart/new && mv cart/new cart/cart.go && rm cart/cart_test.go
    writes: cart
    protect: ["**/*_test.go"]
    max_retries: 0
    allow_failure: true

  # It starts as soon as it can, and so misses what lands later. The final check runs it
  # again, on the very files that you get.
  - id: test
    needs: fix.cart
    gate: true
    run: go test ./...

  - id: reference
    needs: fix
    run: for package in cart price stock; do go doc -all ./$package; done > API.txt
    writes: API.txt
