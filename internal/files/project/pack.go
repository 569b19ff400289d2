package project

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
}

// Packed is a snapshot, and a blob.Source that reads it from the working tree.
type Packed struct {
	Snapshot *heddlev1.Snapshot
	// Refs lists every blob of the snapshot once.
	Refs  []digest.Ref
	Files int
	Bytes int64

	root      string
	made      blob.Memory // trees, and what Snapshot names beside them
	files     manifest.Changeset
	byContent map[digest.Digest]int // an index into files
}

// Pack takes a snapshot of dir as it stands: with uncommitted and untracked
// files, without ignored ones. It writes nothing there.
func Pack(ctx context.Context, dir string, opts PackOptions) (*Packed, error) {
	place, err := locate(ctx, dir)
	if err != nil {
		return nil, err
	}
	root := place.dir
	p := &Packed{root: root, made: blob.Memory{}, Snapshot: new(heddlev1.Snapshot)}
	l := lister{root: root}
	for _, excluded := range opts.Exclude {
		if real, err := tree.RealPath(excluded); err == nil {
			if relative, ok := below(root, real); ok {
				l.excluded = append(l.excluded, relative)
			}
		}
	}
	var files []listed
	var from origin
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		from, err = place.origin(groupCtx)
		return err
	})
	group.Go(func() (err error) {
		files, err = p.addFiles(groupCtx, l, place, opts.CacheDir)
		return err
	})
	err = group.Wait()
	if _, fromGit := errors.AsType[*exec.ExitError](err); fromGit {
		return nil, fmt.Errorf("%w\nSubmit again once `git status` works there", err)
	} else if err != nil {
		return nil, err
	}
	if len(from.ignoreRules) > tree.MaxIgnoreBytes {
		return nil, fmt.Errorf("the ignore files that apply to %s are over the limit of %s; shorten them", root,
			humanize.IBytes(tree.MaxIgnoreBytes))
	}
	p.Snapshot.BaseCommit = from.commit
	p.Snapshot.Subfolder = []byte(place.subfolder)
	p.Snapshot.IgnoreSha256 = p.addText(from.ignoreRules)
	pins := slices.DeleteFunc(from.pins, func(s pin) bool { return l.leavesOut(s.path) })
	p.Snapshot.SubmodulesSha256 = p.addText(encodePins(pins))
	if from.commit != "" {
		edited := slices.DeleteFunc(from.edited, l.leavesOut)
		p.Snapshot.UncommittedSha256 = p.addText(tree.JoinNUL(uncommitted(edited, files)))
	}
	return p, nil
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

func (p *Packed) addFiles(ctx context.Context, l lister, place placement, cacheDir string) (files []listed, err error) {
	start := time.Now()
	var cache statCache
	var loading sync.WaitGroup
	loading.Go(func() { cache = loadStatCache(cacheDir, p.root) })
	err = place.inRepository("", func(g tree.Git) (err error) {
		files, err = l.list(ctx, g, "")
		return err
	})
	loading.Wait()
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b listed) int { return strings.Compare(a.path, b.path) })
	// A merge in progress lists a path once for each side.
	files = slices.CompactFunc(files, func(a, b listed) bool { return a.path == b.path })
	if err := checkLimits(p.root, files); err != nil {
		return nil, err
	}
	if p.files, err = hashFiles(ctx, p.root, files, cache, start); err != nil {
		return nil, err
	}
	p.Refs = make([]digest.Ref, 0, len(files))
	p.Files = len(files)
	p.byContent = make(map[digest.Digest]int, len(files))
	for i, e := range p.files {
		p.Bytes += e.After.Size
		if _, ok := p.byContent[e.After.Digest]; !ok {
			p.byContent[e.After.Digest] = i
			p.Refs = append(p.Refs, e.After.Ref())
		}
	}
	p.Snapshot.TreeSha256 = manifest.Encode(p.files, p.add).String()
	return files, nil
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
	return fmt.Errorf("the workspace %s is over the limit of %d files; %s", root, manifest.MaxFiles, shrinkAdvice)
}

// checkLimits refuses a workspace before any of it is read.
func checkLimits(root string, files []listed) error {
	if len(files) > manifest.MaxFiles {
		return tooManyFiles(root)
	}
	var total int64
	for _, f := range files {
		if err := tree.CheckFile(f.path, f.stamp); err != nil {
			return fmt.Errorf("%w; %s", err, shrinkAdvice)
		}
		total += f.stamp.Size
	}
	if total > manifest.MaxContentBytes {
		return fmt.Errorf("the workspace %s holds %s, over the limit of %s; %s",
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

// Open implements blob.Source. A file that has changed since Pack is ErrChanged.
func (p *Packed) Open(d digest.Digest) (io.ReadCloser, error) {
	i, isFile := p.byContent[d]
	if !isFile || d == digest.Empty {
		return p.made.Open(d)
	}
	e := p.files[i]
	content, err := tree.OpenContent(p.root+"/"+e.Path, e.After.Kind)
	if err != nil {
		return nil, unreadable(e.Path, err)
	}
	return blob.Verify(content, e.After.Ref(), func() error { return changed(e.Path) }), nil
}
