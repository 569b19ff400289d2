// Package leaks keeps a file that holds a secret from leaving the runner's host.
package leaks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// maxNamed is how many files a failure names.
const maxNamed = 5

// Inspection searches the files of one change, or the artifacts of one attempt. It
// reads the stored blobs, since the files may have changed again.
type Inspection struct {
	secrets mask.Secrets
	finder  *mask.Finder
	blobs   blob.Source
	// removed are the deleted files that are yet to be searched, and moved is what the others held.
	removed []manifest.File
	moved   []mask.Match
	leaks   []string
}

// Inspect starts a search for secrets.
func Inspect(secrets mask.Secrets, blobs blob.Source) *Inspection {
	return &Inspection{secrets: secrets, finder: secrets.Finder(), blobs: blobs}
}

// CheckChange searches every file of a change. Fault then says what was found.
func (in *Inspection) CheckChange(changes manifest.Changeset) error {
	for _, e := range changes {
		if !e.After.Exists() {
			in.removed = append(in.removed, e.Before)
		}
	}
	for _, e := range changes {
		if _, err := in.Clears(e); err != nil {
			return err
		}
	}
	return nil
}

// Clears reports whether a file may leave the host. What its earlier version held
// is the user's own, and on the controller already.
func (in *Inspection) Clears(e manifest.Entry) (bool, error) {
	if in.finder == nil || !e.After.Exists() {
		return true, nil
	}
	var found []mask.Match
	var err error
	where := "the name of "
	if !e.Before.Exists() {
		found, err = in.finder.Find(strings.NewReader(e.Path))
	}
	if len(found) == 0 && err == nil {
		where = ""
		found, err = in.added(e)
	}
	if err != nil {
		return false, fmt.Errorf("search %s for secrets: %w", manifest.Quote(e.Path), err)
	}
	if len(found) > 0 {
		where += manifest.Quote(in.secrets.Hide(e.Path))
		in.leaks = append(in.leaks, where+" holds the value of "+found[0].Name)
	}
	return len(found) == 0, nil
}

// added returns the secrets that are new in a file's content.
func (in *Inspection) added(e manifest.Entry) ([]mask.Match, error) {
	found, err := in.search(e.After)
	if len(found) == 0 {
		return nil, err
	}
	held, err := in.search(e.Before)
	if err != nil {
		return nil, err
	}
	for _, file := range in.removed {
		moved, err := in.search(file)
		if err != nil {
			return nil, err
		}
		in.moved = append(in.moved, moved...)
	}
	in.removed = nil
	return slices.DeleteFunc(found, func(m mask.Match) bool {
		return slices.Contains(held, m) || slices.Contains(in.moved, m)
	}), nil
}

func (in *Inspection) search(file manifest.File) ([]mask.Match, error) {
	if file.Size < mask.MinLength {
		return nil, nil
	}
	content, err := in.blobs.Open(file.Digest)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return in.finder.Find(content)
}

// Fault says why what was searched stays on this host, or is nil.
func (in *Inspection) Fault(what string) error {
	if len(in.leaks) == 0 {
		return nil
	}
	list := strings.Join(in.leaks[:min(len(in.leaks), maxNamed)], ", ")
	if more := len(in.leaks) - maxNamed; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return fault.New(fault.Artifact,
		"%s stays on this host, because %s; read a secret from its variable, and do not write it down", what, list)
}

// Sample is manifest.Sample without the secrets.
func Sample(secrets mask.Secrets, paths []string) *heddlev1.PathSample {
	sample := manifest.Sample(paths)
	for i := range sample.GetPaths() {
		sample.Paths[i] = manifest.Quote(secrets.Hide(paths[i]))
	}
	return sample
}
