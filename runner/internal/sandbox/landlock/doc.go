// Package landlock confines processes with Linux's Landlock, which takes no privilege.
//
// Landlock only grants: a right to a folder holds for all below it. So a path is hidden by
// granting each of its siblings, and those of each folder on the way to it.
//
// What an older Landlock cannot judge, a seccomp filter hands to a deputy in the supervisor.
package landlock
