// Package heddlev1 is Heddle's wire contract and its one vocabulary of states.
// It is generated from the .proto files beside it by `make generate`.
//
// A Go program that submits and follows runs wants package
// [github.com/heddle-run/heddle/client], whose methods return the [Run], [Task]
// and [Event] of this package.
//
// A listing with a page_token starts from an empty one, and has ended when
// next_page_token is empty. A digest is SHA-256: in hex where the field is a
// string, and as 32 bytes where it is bytes. A later release may add fields and
// enum values, so pass over those that you do not know.
package heddlev1
