# A CI job on your own runners, with no agent. The job needs only the heddle
# binary, and in HEDDLE_TOKEN a token for as many jobs as you expect:
#
#   heddle token create --kind user --name ci --uses 10000 --ttl 8760h
#
# Its script, whose exit status is the run's:
#
#   heddle run ci.yaml --var version="$COMMIT" --timeout 30m
#   heddle artifacts last -o dist
name: ci
vars: {version: dev}
defaults: {timeout: 10m, runs_on: {os: linux}}
tasks:
  - id: format
    gate: true
    run: test -z "$(gofmt -l . | tee /dev/stderr)"

  - id: vet
    gate: true
    run: go vet ./...

  - id: test
    for_each: [cart, price, stock]
    gate: true
    run: go test -coverprofile=cover.out ./{{item}}
    artifacts: cover.out

  - id: package
    needs: [format, vet, test]
    run: git archive -o shop-{{vars.version}}.tar HEAD
    artifacts: shop-{{vars.version}}.tar
