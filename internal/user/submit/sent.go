package submit

import (
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/user/caller"
)

// sentBlobs remembers the blobs of the last snapshot that a controller got from a
// workspace, so that the next one need not ask about each. It is only a guess: the
// controller checks every snapshot, and refuses one that is not whole.
type sentBlobs struct {
	// receiver names the controller. It is taken once, since a Conn's name may change as it connects.
	receiver, file string
	// trusted says that a snapshot has left blobs out on its word.
	trusted bool
}

func newSentBlobs(conn *caller.Conn, workspace string) *sentBlobs {
	name := digest.Of([]byte(workspace+"\x00"+conn.String())).String() + ".sent"
	return &sentBlobs{receiver: conn.String(), file: filepath.Join(conn.Launcher().Home.StatCacheDir(), name)}
}

// unsent returns those of refs that the last snapshot did not have.
func (s *sentBlobs) unsent(refs []digest.Ref) []digest.Ref {
	fresh := project.Unsent(s.file, refs)
	s.trusted = len(fresh) < len(refs)
	return fresh
}

func (s *sentBlobs) remember(refs []digest.Ref) { project.NoteSent(s.file, refs) }

// doubt forgets all, and reports whether a snapshot had relied on it.
func (s *sentBlobs) doubt() bool { return s.trusted && os.Remove(s.file) == nil }
