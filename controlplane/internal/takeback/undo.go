package takeback

import (
	"bytes"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxMergedBytes is the size of the largest file that is undone line by line.
const maxMergedBytes = 16 << 20

// landed is a landing with its changeset.
type landed struct {
	task    string
	changes manifest.Changeset
}

// undoer undoes landings on a run's head.
type undoer struct {
	head     *manifest.Manifest
	landings []landed
	stored   blob.Source
	// made has the new contents and changesets.
	made blob.Memory
}

// undoAll undoes the last landing of each task, the latest first.
func (u *undoer) undoAll(tasks []string) (undoings []ledger.Undoing, err error) {
	pending := map[string]bool{}
	for _, task := range tasks {
		pending[task] = true
	}
	for n, landing := range slices.Backward(u.landings) {
		if !pending[landing.task] {
			continue
		}
		delete(pending, landing.task)
		undoing, err := u.undo(n)
		if err != nil {
			return nil, err
		}
		undoings = append(undoings, undoing)
	}
	return undoings, nil
}

func (u *undoer) undo(n int) (ledger.Undoing, error) {
	undoing := ledger.Undoing{Task: u.landings[n].task}
	var changes manifest.Changeset
	var stuck []string
	for _, e := range u.landings[n].changes {
		now := u.head.Get(e.Path)
		file, ok, err := u.undoFile(e, now)
		switch {
		case err != nil:
			return undoing, err
		case !ok:
			stuck = append(stuck, e.Path)
		case file != now:
			changes = append(changes, manifest.Entry{Path: e.Path, Before: now, After: file})
		}
	}
	// A file that would come back may find a later folder in its place, or the reverse.
	if u.head.Check(changes, scope.Scope{"."}) != nil {
		changes = slices.DeleteFunc(changes, func(e manifest.Entry) bool {
			if !e.Before.Exists() {
				stuck = append(stuck, e.Path)
			}
			return !e.Before.Exists()
		})
	}
	undoing.Rewriters = u.rewriters(n, stuck)
	for _, path := range stuck {
		undoing.Stuck = append(undoing.Stuck, manifest.Quote(path))
	}
	if len(changes) > 0 {
		undoing.Changeset = u.made.Add(changes.Marshal()).Digest.String()
	}
	return undoing, u.head.Apply(changes)
}

// rewriters lists the tasks that changed one of some paths, or something above or below it, after a landing.
func (u *undoer) rewriters(n int, paths []string) (tasks []string) {
	if len(paths) == 0 {
		return nil
	}
	at, above := map[string]bool{}, map[string]bool{}
	for _, path := range paths {
		at[path] = true
		for dir := range manifest.Parents(path) {
			above[dir] = true
		}
	}
	touches := func(e manifest.Entry) bool {
		return at[e.Path] || above[e.Path] ||
			slices.ContainsFunc(slices.Collect(manifest.Parents(e.Path)), func(dir string) bool { return at[dir] })
	}
	for _, later := range u.landings[n+1:] {
		if slices.ContainsFunc(later.changes, touches) {
			tasks = append(tasks, later.task)
		}
	}
	slices.Sort(tasks)
	return slices.Compact(tasks)
}

// undoFile returns what a path holds without one change to it.
func (u *undoer) undoFile(e manifest.Entry, now manifest.File) (_ manifest.File, ok bool, _ error) {
	switch {
	case now == e.After || now == e.Before:
		return e.Before, true, nil
	case !now.Exists() || !e.After.Exists():
		return now, true, nil // It was deleted or made anew, so nothing of the change is left.
	}
	var texts [3]string
	for i, file := range []manifest.File{e.Before, e.After, now} {
		if !file.Exists() {
			continue
		}
		if file.Kind == heddlev1.FileKind_FILE_KIND_SYMLINK || file.Size > maxMergedBytes {
			return now, false, nil
		}
		content, err := u.read(file.Digest)
		if err != nil || bytes.IndexByte(content, 0) >= 0 {
			return now, false, err
		}
		texts[i] = string(content)
	}
	text, ok := undoLines(texts[0], texts[1], texts[2])
	if !ok {
		return now, false, nil
	}
	ref := u.made.Add([]byte(text))
	undone := manifest.File{Kind: now.Kind, Digest: ref.Digest, Size: ref.Size}
	if e.Before.Exists() && now.Kind == e.After.Kind {
		undone.Kind = e.Before.Kind
	}
	return undone, true, nil
}

func (u *undoer) read(d digest.Digest) ([]byte, error) {
	if content, made := u.made[d]; made {
		return content, nil
	}
	return blob.Read(u.stored, d, maxMergedBytes)
}
