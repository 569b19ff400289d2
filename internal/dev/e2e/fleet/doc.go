// Package fleet tests what happens to a deployment over time, with the real binary.
package fleet
