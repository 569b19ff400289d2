package manifest

import "fmt"

// The limits on what goes into an attempt and comes out of it. Clients, runners
// and the controller all hold to them.
const (
	// MaxContentBytes is the most that the files of a snapshot may hold together,
	// and those that one changeset writes.
	MaxContentBytes = 16 << 30
	// MaxArtifacts is how many files one attempt may declare.
	MaxArtifacts = 1000
	// MaxAnswerBytes is the size of the longest answer of one model.
	MaxAnswerBytes = 4 << 20
	// MaxConversationBytes is the size of the longest conversation that is kept, packed or not.
	MaxConversationBytes = 32 << 20
)

var errTooMuchContent = fmt.Errorf("its files are over the limit of %d GiB in all", MaxContentBytes>>30)

// CheckContent holds the files of m to MaxContentBytes.
func (m *Manifest) CheckContent() error {
	left := int64(MaxContentBytes)
	for _, f := range m.files {
		left -= f.Size
		if left < 0 {
			return errTooMuchContent
		}
	}
	return nil
}

// CheckContent holds the files that c writes to MaxContentBytes.
func (c Changeset) CheckContent() error {
	left := int64(MaxContentBytes)
	for _, e := range c {
		left -= e.After.Size
		if left < 0 {
			return errTooMuchContent
		}
	}
	return nil
}
