package landlock

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/seen"
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	fileRights = readRights | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	// writeRights leave out the making of devices.
	writeRights = fileRights | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
)

// Find returns the kernel's version, or why it has none that will do.
func Find() (ABI, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, fmt.Errorf("ask for Landlock: %w", errno)
	}
	if ABI(version) < Oldest {
		return 0, errors.New("this kernel's Landlock lets no file move to another folder, which takes Linux 5.19")
	}
	return ABI(version), nil
}

// limits returns all that a process may do only where it is granted. Listing a folder is not among
// that, since many programs list each folder above their own, and a grant would hold for all below.
func (abi ABI) limits() unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{
		Handled_access_fs: writeRights | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK,
		Scoped:            unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET,
	}
	if abi < LimitsSockets {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	if abi < LimitsSignals {
		attr.Scoped = 0
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if abi < LimitsLength {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	return attr
}

// Ruleset returns what a Supervisor needs as a command's Entry. It enforces the rules for the files that
// are there now. Own is taken for Read and Replace for Hide, and nothing is read-only inside what may be written.
// It notes the folders whose later entries it will not grant.
func (abi ABI) Ruleset(rules policy.Rules, listed *seen.Files) (*os.File, error) {
	attr := abi.limits()
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	r := ruleset{file: os.NewFile(fd, "ruleset"), handled: attr.Handled_access_fs, listed: listed}
	present, awaited := holes(rules)
	all := slices.Concat(present, awaited)
	for i, rule := range rules {
		switch {
		case rule.Conceals():
		case rule.Access == policy.Write:
			// Nothing new can be made beside a hole, which is too high a price for one that is not there.
			r.grantAround(rule.Path, writeRights, present)
		case i == 0 || rules[:i].At(rule.Path).Conceals():
			r.grantAround(rule.Path, readRights, all)
		}
	}
	if r.err != nil {
		r.file.Close()
		return nil, r.err
	}
	return r.file, nil
}

// holes returns the paths to hide that exist, and those that this user's programs may yet make. It leaves
// out what file modes hide: each hole costs time, and a file that is replaced beside one is not readable.
func holes(rules policy.Rules) (present, awaited []string) {
	// mayAppearIn has the folders that were asked about, since most holes share a few.
	mayAppearIn := map[string]bool{}
	for _, rule := range rules {
		switch {
		case !rule.Conceals():
		case unix.Access(rule.Path, unix.F_OK) != nil:
			if mayAppear(rule.Path, mayAppearIn) {
				awaited = append(awaited, rule.Path)
			}
		case mayChange(rule.Path), unix.Access(rule.Path, unix.R_OK) == nil, unix.Access(rule.Path, unix.X_OK) == nil:
			present = append(present, rule.Path)
		}
	}
	return present, awaited
}

func mayAppear(path string, in map[string]bool) bool {
	dir := filepath.Dir(path)
	if _, known := in[dir]; !known {
		in[dir] = mayChange(dir) || dir != "/" && unix.Access(dir, unix.F_OK) != nil && mayAppear(dir, in)
	}
	return in[dir]
}

// mayChange reports whether this user owns or may write path.
func mayChange(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && (int(stat.Uid) == os.Geteuid() || unix.Access(path, unix.W_OK) == nil)
}

type ruleset struct {
	file    *os.File
	handled uint64
	listed  *seen.Files
	// err is the first failure.
	err error
}

// grantAround grants all at and below path, but for the holes.
func (r *ruleset) grantAround(path string, rights uint64, holes []string) {
	var below []string
	for _, hole := range holes {
		if hole == path {
			return
		}
		if policy.Within(hole, path) {
			below = append(below, hole)
		}
	}
	if below == nil {
		r.grant(path, rights)
		return
	}
	r.listed.Note(path)
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			r.grantAround(filepath.Join(path, entry.Name()), rights, below)
		}
	}
	if errors.Is(err, os.ErrPermission) { // Some hosts let nobody list /home.
		for _, next := range stepsToward(path, below) {
			r.grantAround(next, rights, below)
		}
	}
}

// stepsToward returns the entries of dir in which the paths lie.
func stepsToward(dir string, paths []string) (steps []string) {
	for _, path := range paths {
		for filepath.Dir(path) != dir {
			path = filepath.Dir(path)
		}
		steps = append(steps, path)
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}

// grant passes over what is not there. It follows no symlink, since a task may have just made one.
func (r *ruleset) grant(path string, rights uint64) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path,
		&unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		if slices.Contains(openFailures, err) {
			r.fail(path, err)
		}
		return
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if rights&^fileRights != 0 && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: rights & r.handled, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.file.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 && errno != unix.EBADFD { // That is for a mounted namespace, which needs no right.
		r.fail(path, errno)
	}
}

func (r *ruleset) fail(path string, err error) {
	if r.err == nil {
		r.err = fmt.Errorf("have Landlock grant %s: %w", path, err)
	}
}

// openFailures say nothing of the path that was to be opened.
var openFailures = []error{unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.ENOSYS}
