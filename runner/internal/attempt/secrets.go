package attempt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxLeaksNamed is how many files a failure names.
const maxLeaksNamed = 5

// inspection searches what an attempt would send for secrets. It reads the
// stored blobs, since the files may have changed again.
type inspection struct {
	*attempt
	finder *mask.Finder
	// removed are the files that the change deletes, and moved is what they held.
	removed []manifest.File
	moved   []mask.Match
	leaks   []string
}

func (a *attempt) inspect() *inspection {
	return &inspection{attempt: a, finder: a.host.Roster.Secrets().Finder()}
}

// checkChange returns a fault if the change must stay on this host.
func (a *attempt) checkChange(changes manifest.Changeset) error {
	in := a.inspect()
	for _, e := range changes {
		if !e.After.Exists() {
			in.removed = append(in.removed, e.Before)
		}
	}
	for _, e := range changes {
		if _, err := in.clears(e); err != nil {
			return err
		}
	}
	return in.verdict("the change")
}

// clears reports whether a file may leave the host. What its earlier version held
// is the user's own, and on the controller already.
func (in *inspection) clears(e manifest.Entry) (bool, error) {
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
		in.leaks = append(in.leaks, fmt.Sprintf("%s%s holds the value of %s", where, manifest.Quote(in.hide(e.Path)), found[0].Name))
	}
	return len(found) == 0, nil
}

// added returns the secrets that are new in a file's content.
func (in *inspection) added(e manifest.Entry) ([]mask.Match, error) {
	found, err := in.search(e.After)
	if len(found) == 0 {
		return nil, err
	}
	held, err := in.search(e.Before)
	if err != nil {
		return nil, err
	}
	for ; len(in.removed) > 0; in.removed = in.removed[1:] {
		moved, err := in.search(in.removed[0])
		if err != nil {
			return nil, err
		}
		in.moved = append(in.moved, moved...)
	}
	return slices.DeleteFunc(found, func(m mask.Match) bool { return slices.Contains(held, m) || slices.Contains(in.moved, m) }), nil
}

func (in *inspection) search(file manifest.File) ([]mask.Match, error) {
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

// verdict also notes the fault, so that it is told even if another came first.
func (in *inspection) verdict(what string) error {
	if len(in.leaks) == 0 {
		return nil
	}
	list := strings.Join(in.leaks[:min(len(in.leaks), maxLeaksNamed)], ", ")
	if more := len(in.leaks) - maxLeaksNamed; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	f := faultf(heddlev1.FailureKind_FAILURE_KIND_ARTIFACT, "%s stays on this host, because %s; read a secret from its variable, and do not write it down", what, list)
	in.withheld = append(in.withheld, f)
	return f
}

// explain returns f's message, with what was withheld below its first line.
func (a *attempt) explain(f *fault) string {
	lines := strings.SplitN(f.message, "\n", 2)
	for _, other := range slices.Backward(a.withheld) {
		if other != f {
			lines = slices.Insert(lines, 1, other.message)
		}
	}
	return strings.Join(lines, "\n")
}

func (a *attempt) hide(text string) string { return a.host.Roster.Secrets().Hide(text) }

// samplePaths is manifest.Sample without the secrets.
func (a *attempt) samplePaths(paths []string) *heddlev1.PathSample {
	sample := manifest.Sample(paths)
	for i := range sample.GetPaths() {
		sample.Paths[i] = manifest.Quote(a.hide(paths[i]))
	}
	return sample
}
