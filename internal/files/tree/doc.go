// Package tree owns what a user's project and a runner's checkout have in common:
// reading and writing a folder as a tree of blobs, telling an unchanged file by
// its stamp, running git, and showing a change as a diff.
//
// Content is stored exactly as it lies on disk. Every blob.Source given to this
// package must allow concurrent use.
package tree
