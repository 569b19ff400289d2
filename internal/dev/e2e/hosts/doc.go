// Package hosts holds the tests that need root on Linux, or more programs than
// git: faults between network namespaces, disks that are really full, a runner
// under another user, a kill at a chosen system call, and Git LFS. They have the
// build tag "hosts"; `make test-hosts` runs them.
package hosts
