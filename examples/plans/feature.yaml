# A feature, with tests and a review that send the work back until they pass.
# It needs one producer (`heddle setup`) and no agent tool.
#
#   heddle run feature.yaml --branch coupons
name: feature
objective: >
  Let a customer redeem a coupon. A coupon has a code and takes a percentage off
  the total of an order. An unknown code is an error.
budget: {usd: 10}
tasks:
  - id: code
    prompt: Add coupons to package cart, with table tests. Use price.Discount for the arithmetic.
    writes: cart
    verify: go test ./cart
    max_retries: 1 # The second attempt is told what verify said.

  # Its scope is apart from that of `code`, so the two run at once.
  - id: guide
    prompt: Explain coupons to a customer in docs/coupons.md, with one worked example.
    writes: docs/coupons.md

  # The cheap gate goes first. What it prints is the agents' brief for the next round.
  - id: test
    needs: code
    gate: true
    rework: 1
    run: go vet ./... && go test ./...

  - id: review
    needs: [test, guide]
    gate: true
    rework: 2
    prompt: >
      Review the change that adds coupons. Look for rounding errors, for cases without
      a test, and for anything in docs/coupons.md that the code does not do.
