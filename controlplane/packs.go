package controlplane

import (
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// This file has the two ways in which the packs of a bucket get on record.

// loopCatalog is the catalog of a controller that serves.
type loopCatalog struct{ *loop.Loop }

func (c loopCatalog) AddPack(pack *record.Pack) error {
	return c.do(func(l *ledger.Ledger) { l.Retention.AddPack(pack) })
}

func (c loopCatalog) RemovePacks(names []string) error {
	return c.do(func(l *ledger.Ledger) { l.Retention.RemovePacks(names) })
}

func (c loopCatalog) do(command func(*ledger.Ledger)) error {
	if err := c.Do(func(l *ledger.Ledger, _ time.Time) { command(l) }); err != nil {
		return fmt.Errorf("the blob store %w: %w", blob.ErrUnavailable, err)
	}
	return nil
}

// directCatalog commits to a database that has no ledger yet.
type directCatalog struct {
	mu sync.Mutex
	db *store.Store
}

func (c *directCatalog) commit(writes ...*record.Write) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	revision, err := c.db.Revision()
	if err != nil {
		return err
	}
	return c.db.Commit(&record.Change{Base: revision, Writes: writes})
}

func (c *directCatalog) put(table record.Table, key string, value proto.Message) error {
	data, err := proto.Marshal(value)
	if err != nil {
		return err
	}
	return c.commit(&record.Write{Table: table, Key: []byte(key), Value: data})
}

func (c *directCatalog) putHome(home *record.BlobHome) error {
	return c.put(record.Table_TABLE_FACTS, record.BlobHomeKey, home)
}

func noPacks() *record.Write {
	return &record.Write{Table: record.Table_TABLE_PACKS, Delete: true, Prefix: true}
}

func (c *directCatalog) forgetBucket() error {
	return c.commit(noPacks(), &record.Write{
		Table: record.Table_TABLE_FACTS, Key: []byte(record.BlobHomeKey), Delete: true,
	})
}

func (c *directCatalog) AddPack(pack *record.Pack) error {
	return c.put(record.Table_TABLE_PACKS, pack.GetName(), pack)
}

func (c *directCatalog) RemovePacks(names []string) error {
	var writes []*record.Write
	for _, name := range names {
		writes = append(writes, &record.Write{Table: record.Table_TABLE_PACKS, Key: []byte(name), Delete: true})
	}
	return c.commit(writes...)
}
