package project

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const shrinkAdvice = "list what tasks do not need in .gitignore, or choose a smaller workspace"

// PackOptions adjust Pack.
type PackOptions struct {
	// CacheDir, if set, remembers digests so that unchanged files are not read.
	CacheDir string
	// Exclude lists absolute folders inside the workspace that are never packed.
	Exclude []string
	// Include covers ignored files that travel all the same. So does Optional, whose
	// entries need not match any.
	Include, Optional scope.Scope
	// Shared says that others can read the snapshot, so a file that only Optional covers goes without its secrets.
	Shared bool
	// History is nil if none travels.
	History *HistoryOptions
}

// Packed is a snapshot, and a blob.Source that reads it from the working tree.
type Packed struct {
	Snapshot *heddlev1.Snapshot
	// Refs lists every blob of the snapshot once.
	Refs  []digest.Ref
	Files int
	Bytes int64
	// Hidden are the paths of the files that go without their secrets.
	Hidden []string
	// Included are the paths of the ignored files that travel, and Unmatched the
	// entries of PackOptions.Include that cover no file.
	Included, Unmatched []string

	root string
	made blob.Memory // trees, and what Snapshot names beside them
	// listed and versions have the same files in the same order, the included ones last.
	listed    []listed
	versions  manifest.Changeset
	byContent map[digest.Digest]int // an index into both
	// history is nil if none was looked for.
	history *packedHistory
}

// Pack takes a snapshot of dir as it stands: with uncommitted and untracked files,
// without ignored ones. It writes nothing there. The caller closes the result.
func Pack(ctx context.Context, dir string, opts PackOptions) (*Packed, error) {
	place, err := locate(ctx, dir)
	if err != nil {
		return nil, err
	}
	p := &Packed{root: place.dir, made: blob.Memory{}, Snapshot: new(heddlev1.Snapshot)}
	if opts.History != nil && place.top == place.dir {
		p.history = newHistory(*opts.History, opts.CacheDir, p.root)
	}
	if err := p.pack(ctx, place, opts); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Packed) pack(ctx context.Context, place placement, opts PackOptions) error {
	l := lister{root: p.root}
	for _, excluded := range opts.Exclude {
		if real, err := tree.RealPath(excluded); err == nil {
			if relative, ok := below(p.root, real); ok {
				l.excluded = append(l.excluded, relative)
			}
		}
	}
	var from origin
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		from, err = place.origin(groupCtx)
		if err == nil && p.history != nil {
			p.Snapshot.HistoryShortfall, err = p.history.pack(groupCtx, place.top, from.commit)
		}
		return err
	})
	group.Go(func() error { return p.addFiles(groupCtx, l, place, opts) })
	err := group.Wait()
	if _, fromGit := errors.AsType[*exec.ExitError](err); fromGit {
		return fmt.Errorf("%w\nSubmit again once `git status` works there", err)
	} else if err != nil {
		return err
	}
	if len(from.ignoreRules) > tree.MaxIgnoreBytes {
		return fmt.Errorf("the ignore files that apply to %s are over the limit of %s; shorten them", p.root,
			humanize.IBytes(tree.MaxIgnoreBytes))
	}
	p.Snapshot.BaseCommit = from.commit
	p.Snapshot.Subfolder = []byte(place.subfolder)
	p.Snapshot.IgnoreSha256 = p.addText(from.ignoreRules)
	pins := slices.DeleteFunc(from.pins, func(pin tree.Pin) bool { return l.leavesOut(pin.Path) })
	p.Snapshot.SubmodulesSha256 = p.addText(tree.EncodePins(pins))
	if from.commit != "" {
		edited := slices.DeleteFunc(from.edited, l.leavesOut)
		p.Snapshot.UncommittedSha256 = p.addText(tree.JoinNUL(uncommitted(edited, p.listed)))
	}
	p.addHistory()
	return nil
}

// addHistory lists the packs first, so that a lost one is noticed before any file is sent.
func (p *Packed) addHistory() {
	if p.history == nil || p.history.Repository == nil {
		return
	}
	p.Snapshot.History = &heddlev1.History{RepositorySha256: p.addText(string(p.history.Repository))}
	packs := p.history.packs()
	for _, pack := range packs {
		p.Snapshot.History.PacksSha256 = append(p.Snapshot.History.PacksSha256, pack.Digest.String())
	}
	p.Refs = append(packs, p.Refs...)
}

// Sent notes that the receiver has every blob, so that the next snapshot sends only newer history.
func (p *Packed) Sent() {
	if p.history != nil {
		p.history.remember()
	}
}

// Close removes what was made for the snapshot on disk.
func (p *Packed) Close() {
	if p.history != nil {
		p.history.remove()
	}
}

// All yields the files of the snapshot's tree, by path.
func (p *Packed) All() iter.Seq2[string, manifest.File] {
	return func(yield func(string, manifest.File) bool) {
		for _, e := range p.versions[:p.Files] {
			if !yield(e.Path, e.After) {
				return
			}
		}
	}
}

func uncommitted(edited []string, files []listed) []string {
	for _, f := range files {
		if f.untracked {
			edited = append(edited, f.path)
		}
	}
	slices.Sort(edited)
	return slices.Compact(edited)
}

func (p *Packed) addFiles(ctx context.Context, l lister, place placement, opts PackOptions) error {
	start := time.Now()
	var cache statCache
	var loading sync.WaitGroup
	loading.Go(func() { cache = loadStatCache(opts.CacheDir, p.root) })
	err := p.list(ctx, l, place, opts)
	loading.Wait()
	if err != nil {
		return err
	}
	if p.versions, err = hashFiles(ctx, p.root, p.listed, cache, start); err != nil {
		return err
	}
	p.Refs = make([]digest.Ref, 0, len(p.listed))
	p.byContent = make(map[digest.Digest]int, len(p.listed))
	var hidden map[int][]byte
	if opts.Shared {
		if hidden, err = p.hideUnasked(opts.Include); err != nil {
			return err
		}
	}
	for i, e := range p.versions {
		p.Bytes += e.After.Size
		if _, ok := p.byContent[e.After.Digest]; !ok && hidden[i] == nil {
			p.byContent[e.After.Digest] = i
			p.Refs = append(p.Refs, e.After.Ref())
		}
	}
	for i, content := range hidden {
		ref := p.add(content)
		p.versions[i].After.Digest = ref.Digest
		p.versions[i].After.Size = ref.Size
	}
	tree.SetOrder(p.versions, func(i int) int64 { return p.listed[i].stamp.Mtime })
	files, included := p.versions[:p.Files], p.versions[p.Files:]
	for i := range included {
		included[i].Private = p.listed[p.Files+i].stamp.IsPrivate()
	}
	p.Included = included.Paths()
	p.Snapshot.TreeSha256 = manifest.Encode(files, p.add).String()
	p.Snapshot.OrderSha256 = p.addText(string(manifest.MarshalOrder(files)))
	p.Snapshot.IncludedSha256 = p.addText(string(included.Marshal()))
	return nil
}

func (p *Packed) list(ctx context.Context, l lister, place placement, opts PackOptions) error {
	var files []listed
	err := place.inRepository("", func(g tree.Git) (err error) {
		files, err = l.list(ctx, g, "")
		return err
	})
	if err != nil {
		return err
	}
	byPath := func(a, b listed) int { return strings.Compare(a.path, b.path) }
	slices.SortFunc(files, byPath)
	// A merge in progress lists a path once for each side.
	files = slices.CompactFunc(files, func(a, b listed) bool { return a.path == b.path })
	included, unmatched, err := l.include(ctx, files, opts)
	if err != nil {
		return fmt.Errorf("look for the files of workspace.include: %w", err)
	}
	slices.SortFunc(included, byPath)
	p.Files = len(files)
	p.listed = append(files, included...)
	p.Unmatched = unmatched
	return checkLimits(p.root, p.listed)
}

func (p *Packed) add(data []byte) digest.Ref {
	before := len(p.made)
	ref := p.made.Add(data)
	if _, isFile := p.byContent[ref.Digest]; !isFile && len(p.made) > before {
		p.Refs = append(p.Refs, ref)
	}
	return ref
}

func (p *Packed) addText(text string) string {
	if text == "" {
		return ""
	}
	return p.add([]byte(text)).Digest.String()
}

func tooManyFiles(root string) error {
	return refuse("the workspace %s is over the limit of %d files; %s", root, manifest.MaxFiles, shrinkAdvice)
}

// checkLimits refuses a workspace before any of it is read.
func checkLimits(root string, files []listed) error {
	if len(files) > manifest.MaxFiles {
		return tooManyFiles(root)
	}
	var total int64
	for _, f := range files {
		if err := tree.CheckFile(f.path, f.stamp); err != nil {
			return refuse("%w; %s", err, shrinkAdvice)
		}
		total += f.stamp.Size
	}
	if total > manifest.MaxContentBytes {
		return refuse("the workspace %s holds %s, over the limit of %s; %s",
			root, humanize.IBytes(uint64(total)), humanize.IBytes(manifest.MaxContentBytes), shrinkAdvice)
	}
	return nil
}

func changed(path string) error {
	return fmt.Errorf("%s %w; submit again once nothing writes to it, or list it in .gitignore", manifest.Quote(path),
		tree.ErrChanged)
}

func unreadable(path string, err error) error {
	// All of these mean that the path is gone, or is now of another kind.
	for _, sign := range []error{tree.ErrChanged, unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EINVAL} {
		if errors.Is(err, sign) {
			return changed(path)
		}
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("read %s: %w; make it readable, or list it in .gitignore", manifest.Quote(path), err)
}

// Open implements blob.Source. A file that has changed since Pack is ErrChanged, and
// so is history that was taken to be sent already. Packing again mends both.
func (p *Packed) Open(d digest.Digest) (io.ReadCloser, error) {
	i, isFile := p.byContent[d]
	if !isFile && slices.Contains(p.Snapshot.GetHistory().GetPacksSha256(), d.String()) {
		return p.history.open(d)
	}
	if !isFile || d == digest.Empty {
		return p.made.Open(d)
	}
	return p.openFile(i)
}

// openFile reads the file with an index, and fails unless that is still the version which was listed.
func (p *Packed) openFile(i int) (io.ReadCloser, error) {
	e := p.versions[i]
	content, err := tree.OpenContent(p.listed[i].location(p.root), e.After.Kind)
	if err != nil {
		return nil, unreadable(e.Path, err)
	}
	return blob.Verify(content, e.After.Ref(), func() error { return changed(e.Path) }), nil
}
