// Package heddlev1 is Heddle's wire contract and its one vocabulary of states.
// It is generated from the .proto files beside it by `make generate`.
package heddlev1
