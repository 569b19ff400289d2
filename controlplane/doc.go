// Package controlplane is Heddle's controller, for a program that embeds one. It
// owns the task graphs, the claims and the journal, and leases tasks to runners.
// It starts no process.
//
// [Open] takes a folder and listens, and [Server.Serve] runs the controller. All
// else, such as making a join token or a backup, is a gRPC call of package
// [github.com/heddle-run/heddle/proto/heddle/v1], which an admin can make on
// [Config.Socket]. [Restore] and [RecoverCluster] work on a folder that no
// controller has open.
//
// The heddle command administers an embedded controller from the same machine if
// Config.Dir is HEDDLE_HOME/controller, and Config.Socket is admin.sock in it.
package controlplane
