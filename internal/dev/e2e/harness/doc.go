// Package harness tests in-place tasks and `heddle mcp`, with the real binary.
package harness
