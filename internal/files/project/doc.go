// Package project owns the user's own folder. It packs it as a snapshot, and hands
// a run's change back as edits or as a branch. Start at pack.go, apply.go and branch.go.
//
// The git command lists files, judges ignore rules and writes branches. It never
// converts content, except on the way to a branch. Every blob.Source given to this
// package must allow concurrent use.
package project
