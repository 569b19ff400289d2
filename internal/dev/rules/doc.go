// Package rules holds the tests of the project's own shape: what may import
// what, that states have one vocabulary, and that the docs name real tests.
package rules
