// Package proof tests that what passed is what lands: on random plans, and on
// projects with real package managers.
package proof
