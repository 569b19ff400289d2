package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/sandbox/layer"
	"github.com/heddle-run/heddle/runner/internal/sandbox/mounts"
	"github.com/heddle-run/heddle/runner/internal/sandbox/network"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/spaces"
)

// view is the files of the host as a launch sees them.
type view struct {
	*spaces.View
	key    viewKey
	built  time.Time
	policy policy.Policy
	mounts []mounts.Mount
	home   *home
	// files are those of the host that lie in the home's layers meanwhile.
	files []*layer.File
	// points are the folders that were made in the checkout, to mount something on.
	points []string
	// hasServices says that processes are in it between two launches.
	hasServices bool
}

// viewKey is equal for two launches that can have the same view.
type viewKey struct {
	request policy.Request
	// run keeps a new run from finding the host as it was before.
	run string
	// kept are the folders with what earlier launches left, and cache the version of one of them.
	kept  []string
	cache string
	// inodes tell a folder from one that was made in its place.
	inodes []uint64
}

func keyOf(a *Attempt, s start) viewKey {
	key := viewKey{request: a.request(s), run: a.lease.GetRun()}
	if dir := a.setupHome(s.Paths); dir != "" && inode(dir) != 0 {
		key.kept = []string{dir}
	}
	if a.cache != nil {
		key.kept = append(key.kept, a.cache.Files())
		key.cache = a.cache.Version()
	}
	for _, dir := range slices.Concat(key.kept, key.request.Read, key.request.Write, key.request.Claimed) {
		key.inodes = append(key.inodes, inode(dir))
	}
	key.inodes = append(key.inodes, inode(s.Paths.Dir))
	return key
}

// inode returns 0 if there is no such file.
func inode(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat)
	return stat.Ino
}

func (v *view) fits(key viewKey) bool { return v != nil && reflect.DeepEqual(v.key, key) }

// lasts reports whether the view can stay open while the runner works on the host's files.
func (v *view) lasts() bool { return len(v.files)+len(v.points) == 0 }

func (f *full) build(a *Attempt, s start, home *home) (*view, error) {
	v, err := f.plan(a, s, home)
	if err != nil {
		return nil, err
	}
	return f.mount(v)
}

// plan decides on a view's mounts. It only reads the host, and needs no supervisor.
func (f *full) plan(a *Attempt, s start, home *home) (*view, error) {
	v := &view{key: keyOf(a, s), built: time.Now(), home: home}
	request := v.key.request
	request.Files = network.Files()
	v.policy = policy.For(request)
	home.policy = v.policy

	host := mounts.Host{
		Temp:       f.box.folders.temp(),
		RuntimeDir: environ.Lookup(request.Variables, "XDG_RUNTIME_DIR"),
		IsRoot:     os.Geteuid() == 0,
	}
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	for _, mount := range table {
		host.Mountpoints = append(host.Mountpoints, mount.Mountpoint)
	}
	if dir := a.setupHome(s.Paths); dir != "" {
		host.Removed = layer.Removals(dir)
	}
	v.mounts = mounts.Plan(v.policy, host)
	v.findPoints(s.Paths.Dir)
	return v, nil
}

func (f *full) mount(v *view) (_ *view, err error) {
	stage := f.box.folders.path("stage")
	if err := errors.Join(os.MkdirAll(stage, 0o700), v.giveLayers(), v.lendFiles(f.box.folders.temp())); err != nil {
		return nil, errors.Join(err, v.closeAndReturn())
	}
	if v.View, err = f.spaces.Build(mounts.Layout{Stage: stage, Kept: v.key.kept, Mounts: v.mounts}); err != nil {
		return nil, errors.Join(err, v.closeAndReturn())
	}
	v.unlockWork()
	return v, nil
}

// unlockWork lets the user remove what a crash leaves. The kernel makes these folders with no permissions.
func (v *view) unlockWork() {
	for _, m := range v.mounts {
		for _, dir := range []string{"work", "work/incompat", "work/incompat/volatile"} {
			if m.Work != "" {
				_ = os.Chmod(filepath.Join(m.Work, dir), 0o700) // Heddle itself removes them either way.
			}
		}
	}
}

func (v *view) giveLayers() error {
	for i, m := range v.mounts {
		if m.Kind != mounts.Overlay {
			continue
		}
		upper, err := v.home.layerFor(m.Target)
		if err != nil {
			return err
		}
		v.mounts[i].Upper = upper.Dir
		// An overlay that was not flushed cannot be mounted with the same one again.
		if v.mounts[i].Work, err = v.home.newFolder(); err != nil {
			return err
		}
	}
	return nil
}

// mountAt returns the mount in which path lies.
func (v *view) mountAt(path string) mounts.Mount {
	for _, m := range slices.Backward(v.mounts) {
		if policy.Within(path, m.Target) {
			return m
		}
	}
	return mounts.Mount{}
}

// lendFiles puts each single file that may be written where the launch finds it.
func (v *view) lendFiles(temp string) error {
	for _, path := range v.policy.Files {
		m := v.mountAt(path)
		l := layer.Layer{Root: m.Target, Dir: m.Upper}
		if m.Source == temp {
			l.Dir = temp
		}
		if l.Dir == "" { // It lies in a folder that may be written.
			continue
		}
		file, err := l.Lend(path)
		if err != nil {
			return fmt.Errorf("make %s writable: %w", path, err)
		}
		v.files = append(v.files, file)
	}
	return nil
}

// findPoints notes the folders that the checkout lacks, and that mounts will make there.
func (v *view) findPoints(checkout string) {
	for _, m := range v.mounts {
		around := v.mountAt(filepath.Dir(m.Target))
		if around.Source != checkout || around.Target == checkout {
			continue
		}
		point := filepath.Join(checkout, strings.TrimPrefix(m.Target, around.Target))
		for ; inode(point) == 0; point = filepath.Dir(point) {
			v.points = append(v.points, point)
		}
	}
}

func (v *view) close() {
	if v != nil && v.View != nil {
		v.Close()
		v.View = nil
	}
}

// closeAndReturn closes the view, and does on the host what was done to the lent files.
func (v *view) closeAndReturn() (err error) {
	v.close()
	for _, file := range v.files {
		err = errors.Join(err, file.Return())
	}
	for _, point := range v.points {
		removeIfEmpty(point)
	}
	v.files = nil
	v.points = nil
	return fault.Blame(fault.Scope, err)
}

// isSpotless reports whether its launches have left nothing that another attempt could find.
func (v *view) isSpotless(temp string) bool {
	if !v.home.isEmpty() || !v.holdsOnlyMountpoints(temp, "/tmp") {
		return false
	}
	root, err := v.Root()
	if err != nil {
		return false
	}
	defer root.Close()
	for _, m := range v.mounts {
		if m.Kind != mounts.Memory || !m.Writable {
			continue
		}
		if entries, err := fs.ReadDir(root.FS(), m.Target[1:]); err != nil || len(entries) > 0 {
			return false
		}
	}
	return true
}

// holdsOnlyMountpoints is asked of dir, which the launch knows as shown.
func (v *view) holdsOnlyMountpoints(dir, shown string) bool {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(shown, entry.Name())
		leadsToMount := slices.ContainsFunc(v.mounts, func(m mounts.Mount) bool { return policy.Within(m.Target, path) })
		isMountpoint := v.mountAt(path).Target == path
		switch {
		case isMountpoint:
		case leadsToMount && entry.IsDir() && v.holdsOnlyMountpoints(filepath.Join(dir, entry.Name()), path):
		default:
			return false
		}
	}
	return err == nil
}

// Open makes a view a launch.Home.
func (v *view) Open(dir string) (*os.Root, error) {
	dir = policy.Resolve(dir)
	// What is put into a checkout would land.
	if m := v.mountAt(dir); m.Kind != mounts.Overlay && (!m.Writable || m.Source != m.Target) {
		return nil, &fs.PathError{Op: "find the sandbox's own version of", Path: dir, Err: fs.ErrNotExist}
	}
	root, err := v.Root()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := root.MkdirAll(dir[1:], 0o700); err != nil {
		return nil, err
	}
	return root.OpenRoot(dir[1:])
}
