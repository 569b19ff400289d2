package disk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

const tempPrefix = "heddle-temp-"

// tempName is strict, so that no folder which a person has named is ever swept.
var tempName = lazy.Regexp(`^` + tempPrefix + `[A-Z2-7]{26,}$`)

// IsTempName reports whether TempDir could have given a folder this name.
func IsTempName(name string) bool {
	return strings.HasPrefix(name, tempPrefix) && tempName().MatchString(name)
}

// TempDir makes a folder in TMPDIR, which stays until remove is called. If the
// process is killed first, the same user's next TempDir removes it.
func TempDir() (dir string, remove func(), err error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", nil, err
	}
	sweepTemp(parent)
	for {
		dir = filepath.Join(parent, tempPrefix+rand.Text())
		if err := os.Mkdir(dir, 0o700); err != nil {
			return "", nil, Explain(err, parent)
		}
		// Until it is locked, another process may sweep it.
		held, err := openTemp(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", nil, errors.Join(err, os.Remove(dir))
		}
		// Where locks do not work, a sweep gets none either.
		swept := errors.Is(tryLock(held), unix.EWOULDBLOCK)
		if _, err := os.Lstat(dir); swept || errors.Is(err, fs.ErrNotExist) {
			_ = held.Close()
			continue
		}
		return dir, func() {
			_ = RemoveAll(dir) // What stays costs only space.
			_ = held.Close()
		}, nil
	}
}

// sweepTemp removes this user's temporary folders that no process holds.
func sweepTemp(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !IsTempName(entry.Name()) {
			continue
		}
		folder, err := openTemp(filepath.Join(parent, entry.Name()))
		if err != nil {
			continue
		}
		if info, err := folder.Stat(); err == nil && isMine(info) && tryLock(folder) == nil {
			_ = RemoveAll(folder.Name())
		}
		_ = folder.Close()
	}
}

func openTemp(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

func tryLock(folder *os.File) error { return unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

func isMine(info fs.FileInfo) bool {
	st, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(st.Uid) == os.Geteuid()
}
