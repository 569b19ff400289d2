// Package guides runs the pages of docs/guides as tests, with the real binary and a scripted model.
// docs/architecture.md says how a guide is written.
package guides
