package login

import (
	"context"
	"errors"
	"fmt"
	"github.com/heddle-run/heddle/internal/base/disk"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// syncEvery bounds how long a redeemed token stays on the host, and in other launches.
const syncEvery = 100 * time.Millisecond

// Home has a launch's own versions of the host's folders. The launch can change them at any time.
type Home interface {
	// Open fails with fs.ErrNotExist for a folder of which the launch has none.
	Open(dir string) (*os.Root, error)
}

// Copies are the private files of one launch. The zero value has none.
type Copies struct {
	logins   []*loginCopy
	answered atomic.Bool
	stop     context.CancelFunc
	syncing  sync.WaitGroup
}

// Furnish copies those of the files that exist into home, and keeps their tokens in step with the
// host's until Close. If a token is due, it first waits for the launch whose turn it is to refresh it.
func (c *Copies) Furnish(ctx context.Context, home Home, files []File) error {
	for _, file := range files {
		if err := c.add(ctx, home, file); err != nil {
			return errors.Join(fmt.Errorf("give the tool its %s: %w", file.Path, err), c.Close())
		}
	}
	if len(c.logins) == 0 {
		return nil
	}
	// A launch that is being stopped may still finish a refresh.
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.syncing.Go(func() { c.keepInStep(ctx) })
	return nil
}

func (c *Copies) add(ctx context.Context, home Home, file File) error {
	text, err := disk.ReadPlain(os.OpenFile, file.Path, maxFileBytes)
	if _, isPathError := errors.AsType[*fs.PathError](err); isPathError {
		return nil // The tool could not have read it either.
	} else if err != nil {
		return err
	}
	root, err := home.Open(filepath.Dir(file.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It lies in the user's project, for one, in whose place the tool has the checkout.
	} else if err != nil {
		return err
	}
	if IsHostsOwn(root, filepath.Dir(file.Path)) {
		return root.Close()
	}
	if err := writeInside(root, filepath.Base(file.Path), text); err != nil || len(file.Tokens) == 0 {
		return errors.Join(err, root.Close())
	}
	login := newLoginCopy(file, root, text)
	c.logins = append(c.logins, login)
	return login.awaitTurn(ctx)
}

// IsHostsOwn reports whether the plan has let the launch write to the real folder.
func IsHostsOwn(root *os.Root, dir string) bool {
	inside, _ := root.Stat(".")
	host, _ := os.Stat(dir)
	return os.SameFile(inside, host)
}

func (c *Copies) keepInStep(ctx context.Context) {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		answered := c.answered.Swap(false)
		for _, login := range c.logins {
			login.sync(time.Now(), answered)
		}
	}
}

// Answered notes that the tool's model has answered a call. It may be called at any time.
func (c *Copies) Answered() { c.answered.Store(true) }

// Close writes back what was refreshed last. Call it when the launch's processes are gone, however they ended.
func (c *Copies) Close() (err error) {
	if c.stop != nil {
		c.stop()
		c.syncing.Wait()
	}
	for _, login := range c.logins {
		err = errors.Join(err, login.close())
	}
	c.logins = nil
	return err
}
