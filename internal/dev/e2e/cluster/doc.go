// Package cluster holds the tests that need an S3 store. They run under the
// build tag cluster, with `make test-cluster`.
package cluster
