package cluster

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// fsm applies the log to the store.
//
// It keeps no index of its own. A Change applies only at its base revision, so
// one that raft replays after a restart is refused like any stale one, and a
// snapshot may be newer than the entry that it stands for.
type fsm struct {
	store *store.Store
	// failed is closed once the store has missed a Change. It takes none after that.
	failed chan struct{}
	once   sync.Once
	err    error
}

func newFSM(s *store.Store) *fsm { return &fsm{store: s, failed: make(chan struct{})} }

func (f *fsm) fail(err error) error {
	f.once.Do(func() {
		f.err = err
		close(f.failed)
	})
	return f.err
}

func (f *fsm) failure() error {
	select {
	case <-f.failed:
		return f.err
	default:
		return nil
	}
}

// Apply returns an error or nil.
func (f *fsm) Apply(entry *raft.Log) any {
	if err := f.failure(); err != nil {
		return err
	}
	change := &record.Change{}
	err := proto.Unmarshal(entry.Data, change)
	if err == nil {
		err = f.store.Commit(change)
	}
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return f.fail(fmt.Errorf("apply entry %d of the cluster's log: %w", entry.Index, err))
	}
	if at, _ := f.store.Revision(); err != nil && at < change.GetBase() {
		return f.fail(fmt.Errorf("this node's database is at revision %d, behind its own log; "+
			"take the node out with `heddle cluster remove`, and join it again with an empty folder", at))
	}
	return err
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) { return f, f.failure() }

func (f *fsm) Persist(sink raft.SnapshotSink) error {
	if err := f.store.WriteSnapshot(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (f *fsm) Release() {}

func (f *fsm) Restore(snapshot io.ReadCloser) error {
	defer snapshot.Close()
	if err := f.store.InstallSnapshot(snapshot); err != nil {
		return f.fail(err)
	}
	return nil
}
