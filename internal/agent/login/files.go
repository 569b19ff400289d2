package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
)

const (
	// maxFileBytes leaves room for a ~/.claude.json that has grown for years.
	maxFileBytes = 256 << 20
	// maxLoginBytes bounds a file with tokens.
	maxLoginBytes = 1 << 20

	lockPause = 50 * time.Millisecond
	// writePatience is far longer than a write takes. After it, to lose a token is the greater harm.
	writePatience = 5 * time.Second

	// The locks lie beside the login, where all the user's runners find them.
	turnSuffix  = ".heddle-turn"
	writeSuffix = ".heddle-write"
)

// Locks returns the files by which runners take turns at f. A task that could open them could hold the others up.
func (f File) Locks() []string {
	if len(f.Tokens) == 0 {
		return nil
	}
	return []string{f.Path + turnSuffix, f.Path + writeSuffix}
}

// read returns the host's version of a file with tokens, or nil if there is none just now.
func (f File) read() []byte {
	text, _ := disk.ReadPlain(os.OpenFile, f.Path, maxLoginBytes)
	return text
}

// replaceTokens puts fresh in the place of old on the host. If the user has logged out or in
// since, or another refresh came first, the host's file stays as it is.
func (f File) replaceTokens(old, fresh grant) error {
	ctx, cancel := context.WithTimeout(context.Background(), writePatience)
	defer cancel()
	lock := flock.New(f.Path + writeSuffix)
	_, _ = lock.TryLockContext(ctx, lockPause) // See writePatience.
	defer lock.Close()

	host := parse(f.read())
	if !old.in(host).sameTokens(old) {
		return nil
	}
	old.in(host).take(fresh)
	// A dotfile manager's link must stay one.
	target, err := filepath.EvalSymlinks(f.Path)
	if err == nil {
		err = disk.WriteFile(target, host.encode(), 0o600)
	}
	// A container may have been given just this file, which then cannot be replaced.
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS) {
		err = os.WriteFile(target, host.encode(), 0o600)
	}
	if err != nil {
		return fmt.Errorf("save the refreshed login in %s: %w", f.Path, err)
	}
	return nil
}

// writeInside replaces whatever has that name, without following it.
func writeInside(root *os.Root, name string, text []byte) error {
	temporary := "." + name + "." + rand.Text()[:8]
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary) // It goes with the launch's home otherwise.
	}
	return err
}
