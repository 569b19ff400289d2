// Package laptop owns what sets a laptop's controller and runners apart from
// deployed ones. Only the heddle command starts them, so their settings are kept
// here, out of the public API. Package home starts the processes.
package laptop

// Runner describes a runner that works for the user who started it. Its tasks
// get that user's whole environment.
type Runner struct {
	// Socket is the controller's Unix socket, and Run the id of the run to serve.
	Socket, Run string
	// IdentityFile, if set, is the user's login to a deployed controller, which is
	// then dialled in place of Socket.
	IdentityFile string
	// Pool is a folder for blobs and warm checkouts, shared with the user's other
	// laptop runners. The default is the runner's own folder.
	Pool string
	// Tools are the only agent tools to offer. One that is not on PATH can be
	// started only by a task's launch command.
	Tools []string
	// Repo is the repository that the run fetches or delivers to, if any. Its tasks do not get that forge's token.
	Repo string
}
