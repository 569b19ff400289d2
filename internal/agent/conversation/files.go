package conversation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
)

// This file tells how a folder differs from the one that an agent left. It goes by content and
// not by number, since a retry numbers its landings anew, drops some, and may have another snapshot.

const (
	maxLandings = 1000
	maxEdits    = 500
)

// Files is what an agent's folder held at its latest turn. It is zero outside a snapshot.
type Files struct {
	Snapshot string
	// Landings are the last of those in the folder. Partial says that there were more.
	Landings []string
	Partial  bool `json:",omitempty"`
	// Edits are the agent's own, as far as they were still there.
	Edits []Edit
	// Unlisted says that it has made others.
	Unlisted bool `json:",omitempty"`
}

// Edit is what an agent has done to a path.
type Edit struct {
	// Path is quoted, since it need not be UTF-8.
	Path string
	// These are versions: before its first edit, before its last, and after that. After is empty
	// for an edit that was thrown away unread.
	First, Before, After string
}

func (e Edit) path() string {
	path, _ := strconv.Unquote(e.Path) // One that is damaged names no file.
	return path
}

// HasEdited reports whether a path is among the Edits.
func (f Files) HasEdited(path string) bool {
	quoted := strconv.Quote(path)
	return slices.ContainsFunc(f.Edits, func(e Edit) bool { return e.Path == quoted })
}

// Head is what an attempt begins with. It is zero outside a snapshot.
type Head struct {
	Snapshot string
	// Landings are the changesets on top of that, in order.
	Landings []digest.Digest
	Tree     *manifest.Manifest
	// Restored is the checkpoint, as far as it is in the folder.
	Restored manifest.Changeset
}

// Work is what an attempt has done to its Head.
type Work struct {
	// Known is false if that could not be collected.
	Known   bool
	Changes manifest.Changeset
	// Discarded are further paths that it has changed.
	Discarded []string
}

func short(d digest.Digest) string { return d.String()[:16] }

func version(f manifest.File) string { return fmt.Sprintf("%d:%s", f.Kind, short(f.Digest)) }

// After returns what the agent has left after more work. f is what it had left before.
func (f Files) After(head Head, work Work) Files {
	if head.Tree == nil {
		return Files{}
	}
	next := Files{Snapshot: head.Snapshot, Partial: len(head.Landings) > maxLandings, Unlisted: !work.Known}
	for _, landing := range head.Landings[max(0, len(head.Landings)-maxLandings):] {
		next.Landings = append(next.Landings, short(landing))
	}
	listed, first := map[string]bool{}, map[string]string{}
	for _, e := range f.Edits {
		first[e.path()] = e.First
	}
	add := func(path, before, after string) {
		switch {
		case listed[path]:
		case len(next.Edits) == maxEdits:
			next.Unlisted = true
		default:
			listed[path] = true
			next.Edits = append(next.Edits, Edit{strconv.Quote(path), cmp.Or(first[path], before), before, after})
		}
	}
	for _, e := range work.Changes {
		add(e.Path, version(e.Before), version(e.After))
	}
	for _, path := range work.Discarded {
		add(path, version(head.Tree.Get(path)), "")
	}
	for _, e := range f.Edits {
		if landed := version(head.Tree.Get(e.path())) == e.After; landed {
			add(e.path(), e.Before, e.After)
		}
	}
	return next
}

// Difference is how a folder departs from the one that an agent left.
type Difference struct {
	// Landed are the indexes of the head's landings that are new to it.
	Landed []int
	// Undone says that some which it had are not there, and Rebased that the snapshot is another.
	Undone, Rebased bool
	// Gone are the paths that are as they were before its edit, and Altered those that are neither that nor its own.
	Gone, Altered []string
	// Unlisted says that the same may go for others.
	Unlisted bool
}

// Compare returns what has become of f in a new attempt.
func (f Files) Compare(head Head) Difference {
	if head.Tree == nil {
		return Difference{}
	}
	d := Difference{Rebased: f.Snapshot != head.Snapshot, Unlisted: f.Unlisted}
	d.Landed, d.Undone = f.compareLandings(head.Landings)
	restored := map[string]manifest.File{}
	for _, e := range head.Restored {
		restored[e.Path] = e.After
	}
	for _, e := range f.Edits {
		now, isRestored := restored[e.path()]
		if !isRestored {
			now = head.Tree.Get(e.path())
		}
		switch version(now) {
		case e.After:
		case e.Before, e.First:
			d.Gone = append(d.Gone, e.path())
		default:
			d.Altered = append(d.Altered, e.path())
		}
	}
	return d
}

func (f Files) compareLandings(now []digest.Digest) (landed []int, undone bool) {
	// It counts them, since a change that was taken back may land again.
	had := map[string]int{}
	for _, landing := range f.Landings {
		had[landing]++
	}
	first := 0
	if f.Partial {
		first = max(0, slices.IndexFunc(now, func(d digest.Digest) bool { return had[short(d)] > 0 }))
	}
	for i := first; i < len(now); i++ {
		if id := short(now[i]); had[id] > 0 {
			had[id]--
		} else {
			landed = append(landed, i)
		}
	}
	return landed, len(now)-first-len(landed) < len(f.Landings)
}
