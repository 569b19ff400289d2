// Package worktree owns the passage between folders on disk and trees of blobs.
// It packs a user's workspace, moves a slot's checkout from head to head,
// collects what an attempt changed, and hands a change back as a diff, as edits
// or as a branch.
//
// Content is stored exactly as it lies on disk. The git command lists files,
// judges ignore rules, and writes diffs and branches; it never converts
// content, except on the way to a branch. The repository of a checkout is
// written without it.
//
// In a user's folder, start at pack.go, apply.go and branch.go; on a runner, at
// checkout.go, move.go and collect.go. Both tell an unchanged file by its stamp.
//
// Every blob.Source given to this package must allow concurrent use.
package worktree
