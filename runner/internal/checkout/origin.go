package checkout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Origin is what a snapshot has beside its tree: the user's history, the included
// files, and the order in time of all files. It never changes, so the checkouts of
// a run share it.
type Origin struct {
	// history is nil if checkouts get none.
	history  *history
	included manifest.Changeset
	secrets  []mask.Secret
	// files are all the snapshot's, oldest first.
	files []datedFile
	// uncommitted holds the paths that may differ from the user's commit.
	uncommitted map[string]bool
}

// IncludedFiles returns the ignored files that travel with a snapshot.
func IncludedFiles(snap *heddlev1.Snapshot, blobs blob.Source) (manifest.Changeset, error) {
	list, err := tree.ReadText(blobs, snap.GetIncludedSha256(), manifest.MaxChangesetBytes)
	if err != nil {
		return nil, err
	}
	changes, err := manifest.UnmarshalChangeset([]byte(list))
	return slices.DeleteFunc(changes, func(e manifest.Entry) bool { return e.Before.Exists() }), err
}

// LoadOrigin reads a snapshot whose tree is base. The store must have
// manifest.SnapshotBlobs, and the contents of IncludedFiles.
func LoadOrigin(ctx context.Context, snap *heddlev1.Snapshot, base *manifest.Manifest, store *blob.Store) (*Origin, error) {
	o := &Origin{uncommitted: map[string]bool{}}
	var err error
	if o.included, err = IncludedFiles(snap, store); err != nil {
		return nil, err
	}
	if o.secrets, err = findSecrets(o.included, store); err != nil {
		return nil, err
	}
	if err := o.loadOrder(snap, base, store); err != nil {
		return nil, err
	}
	if snap.GetHistory() == nil {
		return o, nil
	}
	edited, err := tree.ReadText(store, snap.GetUncommittedSha256(), blob.MaxBytes)
	if err != nil {
		return nil, err
	}
	for _, path := range tree.SplitNUL(edited) {
		o.uncommitted[path] = true
	}
	if o.history, err = loadHistory(ctx, snap, store); err != nil {
		return nil, fmt.Errorf("unpack the git history: %w", err)
	}
	return o, nil
}

func (o *Origin) loadOrder(snap *heddlev1.Snapshot, base *manifest.Manifest, blobs blob.Source) error {
	order, err := tree.ReadText(blobs, snap.GetOrderSha256(), manifest.MaxTreeBytes)
	if err != nil {
		return err
	}
	files := tree.Creation(base)
	if err := manifest.UnmarshalOrder([]byte(order), files); err != nil {
		return err
	}
	for _, e := range slices.Concat(files, o.included) {
		if e.Order > 0 {
			o.files = append(o.files, datedFile{path: e.Path, order: e.Order})
		}
	}
	slices.SortFunc(o.files, func(a, b datedFile) int { return cmp.Compare(a.order, b.order) })
	return nil
}

func findSecrets(files manifest.Changeset, blobs blob.Source) (secrets []mask.Secret, _ error) {
	for _, e := range files {
		if e.After.Kind == tree.Symlink || e.After.Size > mask.MaxFileBytes {
			continue
		}
		content, err := blob.Read(blobs, e.After.Digest, mask.MaxFileBytes)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", manifest.Quote(e.Path), err)
		}
		secrets = append(secrets, mask.InFile(manifest.Quote(e.Path), content)...)
	}
	return secrets, nil
}

// Included returns the ignored files that travel, which the caller must not change.
func (o *Origin) Included() manifest.Changeset { return o.included }

// Secrets are the values in the included files that must not leave this host.
func (o *Origin) Secrets() []mask.Secret { return o.secrets }

// HistoryDir returns the folder with the objects of the user's history, or "".
func (o *Origin) HistoryDir() string {
	if o.history == nil {
		return ""
	}
	return o.history.objects
}

// Intact reports whether the history on disk is still as it was unpacked.
func (o *Origin) Intact() bool { return o.history == nil || o.history.intact() }

// layout is all that a checkout is to hold.
type layout struct {
	// files are those of the head, and the included ones.
	files *manifest.Manifest
	// included and private are sets of its paths.
	included, private map[string]bool
	// dated has those whose order in time is known, oldest first.
	dated []datedFile
	// landed holds each path that a landing has changed.
	landed map[string]bool
}

// layout adds the included files to head, which landings have led to.
func (o *Origin) layout(head *manifest.Manifest, landings []manifest.Changeset) (layout, error) {
	l := layout{files: head, included: map[string]bool{}, private: map[string]bool{}, landed: map[string]bool{}}
	var newest []datedFile
	placed := map[string]bool{}
	for number, changes := range slices.Backward(landings) {
		for _, e := range changes {
			l.landed[e.Path] = true
			// No task wrote a version without an order. It comes back as a change is taken
			// back, and must have its old place, or make would not build it again.
			if e.Order > 0 && !placed[e.Path] && e.After.Exists() && head.Get(e.Path) == e.After {
				placed[e.Path] = true
				l.private[e.Path] = e.Private
				newest = append(newest, datedFile{path: e.Path, landing: number + 1, order: e.Order})
			}
		}
	}
	slices.SortFunc(newest, func(a, b datedFile) int {
		return cmp.Or(cmp.Compare(a.landing, b.landing), cmp.Compare(a.order, b.order))
	})
	if err := l.include(o.included); err != nil {
		return l, err
	}
	l.dated = make([]datedFile, 0, len(o.files)+len(newest))
	for _, f := range o.files {
		if !placed[f.path] && l.files.Get(f.path).Exists() {
			l.dated = append(l.dated, f)
		}
	}
	l.dated = append(l.dated, newest...)
	return l, nil
}

// include adds those of files that nothing of the head is in the way of.
func (l *layout) include(files manifest.Changeset) error {
	if len(files) == 0 {
		return nil
	}
	folders := map[string]bool{}
	for path := range l.landed {
		if l.files.Get(path).Exists() {
			tree.AddParents(folders, path)
		}
	}
	var fitting manifest.Changeset
	for _, e := range files {
		if !folders[e.Path] && !holdsFileAtOrAbove(l.files, e.Path) {
			fitting = append(fitting, e)
			l.included[e.Path] = true
			l.private[e.Path] = e.Private
		}
	}
	l.files = l.files.Clone()
	return l.files.Apply(fitting)
}

func holdsFileAtOrAbove(files *manifest.Manifest, path string) bool {
	for parent := range manifest.Parents(path) {
		if files.Get(parent).Exists() {
			return true
		}
	}
	return files.Get(path).Exists()
}
