package submit

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/tree"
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

// fingerprint is enough of a digest for a guess.
func fingerprint(ref digest.Ref) uint64 { return binary.BigEndian.Uint64(ref.Digest[:]) }

// unsent returns those of refs that the last snapshot did not have.
func (s *sentBlobs) unsent(refs []digest.Ref) []digest.Ref {
	last := tree.LoadState[[]uint64](s.file)
	known := make(map[uint64]bool, len(last))
	for _, sent := range last {
		known[sent] = true
	}
	fresh := slices.DeleteFunc(slices.Clone(refs), func(ref digest.Ref) bool { return known[fingerprint(ref)] })
	s.trusted = len(fresh) < len(refs)
	return fresh
}

func (s *sentBlobs) remember(refs []digest.Ref) {
	all := make([]uint64, len(refs))
	for i, ref := range refs {
		all[i] = fingerprint(ref)
	}
	_ = tree.SaveState(s.file, &all) // Without it, the next snapshot only asks more.
}

// doubt forgets all, and reports whether a snapshot had relied on it.
func (s *sentBlobs) doubt() bool { return s.trusted && os.Remove(s.file) == nil }
