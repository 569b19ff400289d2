// Package bench measures the real binary against the targets of
// docs/performance.md. Run it with `make bench`.
package bench
