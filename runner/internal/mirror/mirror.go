// Package mirror owns a runner's copies of remote repositories, and all that git does with
// their servers. A repository is hostile: nothing of it is executed, and it leads git to no
// place that the runner was not granted.
//
// A mirror is a bare repository whose HEAD names no commit, with one linked work tree. Only
// the bare one talks to the server, so git and git-lfs see none of the repository's own settings.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/pool"
)

// What a mirror's folder holds.
const (
	gitDir     = "git"
	treeDir    = "tree"
	modulesDir = "modules"
	draftDir   = "draft"
	memoryDir  = "memory"
	stateFile  = "state"
)

// Store is a folder of mirrors, which several runners may share.
type Store struct {
	Caches pool.Caches
	// Granted reports whether the runner may use a URL.
	Granted func(url string) bool
	// Login returns the forge's token for a URL, if there is one.
	Login func(url string) Login
}

// Log is where a mirror tells what it does.
type Log struct {
	// Note writes a line.
	Note func(format string, args ...any)
	// Stderr gets what git says when it talks to a server.
	Stderr io.Writer
}

// Job is an attempt that uses a mirror: one of a fetching or a delivering task.
type Job struct {
	Lease      *heddlev1.Lease
	Controller grpc.ClientConnInterface
	Log        Log
}

// Silent is the log of work that nobody watches.
var Silent = Log{Note: func(string, ...any) {}, Stderr: io.Discard}

// Mirror is the copy of one repository. Its user is its only one, until Close.
type Mirror struct {
	store    Store
	log      Log
	settings Settings
	cache    *pool.Cache
	release  func()
	guard    *guard
	state    state
	main     *clone
	// Refs are the server's, once Refresh has succeeded.
	Refs Refs
}

// state is what is known of a mirror's folder.
type state struct {
	// ID is that of the cache, which changes if its removal was cut short.
	ID string
	// Boot tells whether a power cut may have lost files, which are not flushed.
	Boot string
	// Changing is set while git writes, and so stays set after a crash or a failure.
	Changing bool
	Tree     checkedOut
}

// Check refuses a URL that the runner may not use, whatever the controller says.
func (s Store) Check(url string) error {
	if _, err := repo.Parse(url); err != nil {
		return refuse("%v", err)
	}
	if !s.Granted(url) {
		return refuse("this runner was not granted %s; start it with --repo and a prefix of that URL", repo.Key(url))
	}
	return nil
}

// Open waits for the mirror of a URL, which may be empty so far.
func (s Store) Open(ctx context.Context, url string, log Log) (_ *Mirror, err error) {
	if err := s.Check(url); err != nil {
		return nil, err
	}
	m := &Mirror{store: s, log: log, release: func() {}}
	if m.settings, err = ReadSettings(ctx); err != nil {
		return nil, err
	}
	if m.cache, err = s.Caches.Borrow(repo.Key(url)); err != nil {
		return nil, err
	}
	if err := m.enter(ctx, url); err != nil {
		m.Close()
		return nil, disk.Explain(err, s.Caches.Dir)
	}
	return m, nil
}

func (m *Mirror) enter(ctx context.Context, url string) error {
	lock, release, err := m.cache.Exclude(ctx)
	if err != nil {
		return err
	}
	m.release = release
	if m.guard, err = startGuard(ctx, lock); err != nil {
		return err
	}
	m.state = tree.LoadState[state](m.path(stateFile))
	if m.state.ID != m.cache.ID() {
		err = m.remove(gitDir, modulesDir, treeDir, memoryDir)
	} else if m.state.Changing || m.state.Boot != host.BootID() {
		err = m.recover(ctx)
	} else {
		m.main, err = m.openClone(url, m.path(gitDir))
		return err
	}
	if err != nil {
		return err
	}
	m.state = state{ID: m.cache.ID(), Boot: host.BootID()}
	if m.main, err = m.openClone(url, m.path(gitDir)); err != nil {
		return err
	}
	return m.save()
}

// recover keeps the objects of each repository that is sound, and nothing else.
func (m *Mirror) recover(ctx context.Context) error {
	if err := m.remove(treeDir); err != nil {
		return err
	}
	dirs := []string{m.path(gitDir)}
	modules, _ := os.ReadDir(m.path(modulesDir)) // Most have none.
	for _, module := range modules {
		dirs = append(dirs, filepath.Join(m.path(modulesDir), module.Name()))
	}
	for _, dir := range dirs {
		err := errors.Join(disk.RemoveAll(filepath.Join(dir, worktreesDir)), removeLeftovers(dir))
		if err == nil {
			_, err = m.sealed(dir).Run(ctx, "fsck", "--connectivity-only", "--no-dangling", "--no-reflogs")
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil {
			continue
		}
		if err := disk.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}

// removeLeftovers removes the locks and the half-written files of a git that was killed.
func removeLeftovers(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := entry.Name()
		isObject := strings.HasPrefix(path, filepath.Join(dir, "objects"))
		if strings.HasSuffix(name, ".lock") || name == "packed-refs.new" || name == "gc.pid" ||
			isObject && (strings.HasPrefix(name, "tmp_") || strings.HasSuffix(name, ".keep")) {
			return os.Remove(path)
		}
		return nil
	})
}

// change runs something that writes to the mirror. Unless that succeeds, the next user recovers.
func (m *Mirror) change(write func() error) error {
	if m.state.Changing {
		return write()
	}
	m.state.Changing = true
	if err := m.save(); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	m.state.Changing = false
	return m.save()
}

func (m *Mirror) save() error {
	return disk.Explain(tree.SaveState(m.path(stateFile), &m.state), m.cache.Files())
}

func (m *Mirror) path(name string) string { return filepath.Join(m.cache.Files(), name) }

func (m *Mirror) remove(names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, disk.RemoveAll(m.path(name)))
	}
	return err
}

// MemoryDir returns a folder for what the mirror's users remember, which lasts no longer than the mirror.
func (m *Mirror) MemoryDir() (string, error) {
	return m.path(memoryDir), os.MkdirAll(m.path(memoryDir), 0o700)
}

// Close ends every process that is left, and gives the mirror back.
func (m *Mirror) Close() {
	if m.guard != nil {
		m.guard.stop()
		_ = m.remove(draftDir) // The next draft tries again.
	}
	m.release()
	m.cache.Release()
}

// Hide returns err without the credentials of the runner's git settings.
func (m *Mirror) Hide(err error) error {
	if err == nil {
		return nil
	}
	f := *fault.Of(err)
	hidden := m.settings.masks().Hide(f.Message)
	if hidden == f.Message {
		return err
	}
	f.Message = hidden
	return &f
}

// refuse returns a failure that another try would not mend.
func refuse(format string, args ...any) error { return fault.New(fault.Refused, format, args...) }

// within says of a failure where it happened, and keeps its kind.
func within(place string, err error) error {
	if f, ok := errors.AsType[*fault.Fault](err); ok && f.Termination == heddlev1.Termination_TERMINATION_UNSPECIFIED {
		return fault.New(f.Kind, "%s: %s", place, f.Message)
	} else if err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	return nil
}
