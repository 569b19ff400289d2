package bucket

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

const (
	// abandonedAfter is the age at which an object that the catalog lacks is
	// taken to be left by a crash, rather than on its way there.
	abandonedAfter = 24 * time.Hour
	// packsPerRound are removed with one commit, and what is wanted of them is merged.
	packsPerRound = 256
)

// victim is a pack that is worth removing.
type victim struct {
	pack             *pack
	wanted, unwanted []digest.Digest
	freed            int64
}

// Prune removes the blobs that are not wanted, or with dryRun only counts them.
func (b *Blobs) Prune(ctx context.Context, sieve blob.Sieve, dryRun bool) (pruned blob.Pruned, _ error) {
	if err := b.removeAbandoned(ctx, dryRun, &pruned); err != nil {
		return pruned, err
	}
	b.mu.RLock()
	packs := slices.SortedFunc(maps.Values(b.packs), func(p, q *pack) int {
		return strings.Compare(p.GetName(), q.GetName())
	})
	b.mu.RUnlock()
	for round := range slices.Chunk(packs, packsPerRound) {
		var victims []victim
		for _, p := range round {
			if v, worth := b.judge(p, sieve); worth {
				victims = append(victims, v)
			}
		}
		if !dryRun {
			var err error
			if victims, err = b.remove(ctx, victims, sieve); err != nil {
				return pruned, err
			}
		}
		for _, v := range victims {
			pruned.Add(len(v.unwanted), v.freed)
		}
	}
	return pruned, ctx.Err()
}

func (b *Blobs) judge(p *pack, sieve blob.Sieve) (v victim, worth bool) {
	v.pack = p
	for d, at := range p.entries() {
		switch current, known := b.find(d); {
		case known && current != at: // Another pack has it too.
			v.freed += at.size
		case !sieve.Wanted(d):
			v.unwanted = append(v.unwanted, d)
			v.freed += at.size
		case !known: // It could not be read, and this is all there is of it.
			return v, false
		default:
			v.wanted = append(v.wanted, d)
		}
	}
	return v, v.freed > 0 && blob.WorthRepacking(v.freed, p.size)
}

// remove returns the victims that are gone.
func (b *Blobs) remove(ctx context.Context, victims []victim, sieve blob.Sieve) (gone []victim, _ error) {
	copied, err := b.repack(ctx, victims)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, v := range copied {
		if sieve.Drop(v.unwanted, func() { b.withdraw(v.pack) }) {
			gone = append(gone, v)
			names = append(names, v.pack.GetName())
		}
	}
	return gone, b.deletePacks(ctx, names)
}

// repack stores what is wanted of victims a second time, and returns those for which it could.
func (b *Blobs) repack(ctx context.Context, victims []victim) (copied []victim, _ error) {
	w := b.newWriter()
	defer w.Abort()
	for _, v := range victims {
		err := ctx.Err()
		for i := 0; i < len(v.wanted) && err == nil; i++ {
			var data []byte
			if data, err = blob.Read(b, v.wanted[i], maxPackedBytes); err == nil {
				w.addSmall(v.wanted[i], data)
			}
		}
		if err == nil {
			copied = append(copied, v)
		} else if !errors.Is(err, blob.ErrNotFound) && !errors.Is(err, blob.ErrDamaged) {
			return nil, err
		}
	}
	return copied, w.Commit()
}

func (b *Blobs) deletePacks(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	if err := b.catalog.RemovePacks(names); err != nil {
		return err
	}
	for _, name := range names {
		b.mu.Lock()
		delete(b.packs, name)
		b.mu.Unlock()
		b.cache.remove(name)
	}
	return b.client.Delete(ctx, packFolder, names...)
}

func (b *Blobs) removeAbandoned(ctx context.Context, dryRun bool, pruned *blob.Pruned) error {
	var names []string
	err := b.client.List(ctx, packFolder, func(o Object) {
		b.mu.RLock()
		defer b.mu.RUnlock()
		// A name with a slash is of a controller whose prefix lies inside ours.
		if b.packs[o.Name] == nil && time.Since(o.Written) > abandonedAfter && !strings.Contains(o.Name, "/") {
			names = append(names, o.Name)
			pruned.Add(0, o.Size)
		}
	})
	for round := range slices.Chunk(names, packsPerRound) {
		if err == nil && !dryRun {
			err = b.deletePacks(ctx, round)
		}
	}
	return err
}
