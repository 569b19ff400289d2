// Package checkout owns the folder in which attempts work on a snapshot. It moves
// it from head to head, and collects what an attempt changed. Start at checkout.go,
// move.go and collect.go.
//
// The folder is a git repository, which is written without the git command. Every
// blob.Source given to this package must allow concurrent use.
package checkout
