// Package triggers tests the way from a schedule or a label to a pull request and its upkeep,
// with real processes, a real Gitea and a scripted model. Run it with `make test-forge`.
package triggers
