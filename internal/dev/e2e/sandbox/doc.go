// Package sandbox tests promise 11 with real processes: what a task cannot do, and what it still can.
package sandbox
