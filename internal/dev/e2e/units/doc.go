// Package units runs the shipped systemd units under a real systemd, which is the first process of
// namespaces and a cgroup that the test makes. It needs the tag hosts, root, systemd and SeaweedFS.
package units
