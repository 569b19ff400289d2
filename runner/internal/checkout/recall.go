package checkout

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// The records of a head are most of a runner's memory, and a task works for minutes without them.
// So they lie on disk, and a method that needs them recalls them for as long as it takes.

// maxFilesInMemory bounds the records of all checkouts together. Larger trees take turns.
const maxFilesInMemory = 190_000

var filesInMemory = semaphore.NewWeighted(maxFilesInMemory)

var errNoHead = errors.New("has no record of the head that it started from")

// recall reads the records of the head, once there is room for them. The caller defers rest.
func (c *Checkout) recall(ctx context.Context) error { return c.recallWithRoom(ctx, c.state.Files) }

func (c *Checkout) recallWithRoom(ctx context.Context, files int) error {
	room := int64(min(files, maxFilesInMemory))
	if filesInMemory.Acquire(ctx, room) != nil {
		return context.Cause(ctx)
	}
	c.room = room
	if c.state.Packs.Count > 0 {
		c.state.head = tree.LoadRecords(c.path(headFile))
	}
	if c.state.head == nil {
		return fmt.Errorf("the checkout in %s %w", c.dir, errNoHead)
	}
	return nil
}

// rest gives up what recall has taken, if anything.
func (c *Checkout) rest() {
	c.state.head = nil
	filesInMemory.Release(c.room)
	c.room = 0
}

// adoptOldHead moves the records out of a state file of the first release, which a task
// that is done in place may have been taken with.
func (c *Checkout) adoptOldHead() error {
	if c.state.Packs.Count == 0 || c.state.Files > 0 {
		return nil
	}
	old := tree.LoadState[struct{ Head tree.Records }](c.path(stateFile))
	if st, _ := tree.Lstat(c.path(headFile)); st.Exists() && old.Head == nil {
		return nil // Its head has no files.
	}
	if err := tree.SaveRecords(c.path(headFile), old.Head); err != nil {
		return err
	}
	c.state.Files = len(old.Head)
	return c.save()
}
