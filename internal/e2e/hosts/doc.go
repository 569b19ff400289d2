// Package hosts holds the tests that need root on Linux: faults between network
// namespaces, disks that are really full, and a runner under another user. They
// have the build tag "hosts"; `make test-hosts` runs them.
package hosts
