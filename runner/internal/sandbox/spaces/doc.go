// Package spaces owns the namespaces of one slot. The slot's supervisor is the first process
// of its own user, process and network namespaces, so its end is that of all that it started.
// It has every capability there, and does for the runner what takes one.
package spaces
