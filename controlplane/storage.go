package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/controlplane/internal/bucket"
	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// What holds blobs and live logs in the controller's folder.
const (
	blobsDir = "blobs"
	logsDir  = "logs"
	// With a bucket, there are only copies.
	packCopiesDir = "cache/packs"
	logCopiesDir  = "cache/logs"
)

const packCacheBytes = 1 << 30

// storage is where blobs and live logs are: in the folder, or in a bucket.
type storage struct {
	dir string
	db  *store.Store
	// Either local is set, or client and cache.
	local  *blob.Store
	client *bucket.Client
	cache  *bucket.Cache
	// owner is the mark that the place in the bucket bore at the start.
	owner string
}

// openStorage checks config.Blobs against the database and the bucket. If alone,
// nothing else is writing to db, and blobs that are still in the folder are moved up.
func openStorage(ctx context.Context, config Config, db *store.Store, alone bool) (_ *storage, err error) {
	s := &storage{dir: config.Dir, db: db}
	home, err := store.Read(db, store.Reader.BlobHome)
	if err != nil {
		return nil, err
	}
	if config.Blobs == "" {
		if home.GetSettled() {
			return nil, fmt.Errorf("%w: the blobs of %s are in %[3]s; start `heddle controller` with --blobs %[3]s",
				ErrConfig, s.dir, home.GetLocation())
		}
		s.local, err = blob.Open(filepath.Join(s.dir, blobsDir))
		return s, err
	}
	if s.client, s.owner, err = reachBucket(ctx, config.Blobs, home, alone); err != nil {
		return nil, err
	}
	if s.cache, err = bucket.NewCache(filepath.Join(s.dir, packCopiesDir), packCacheBytes); err != nil || !alone {
		return s, err
	}
	if !home.GetSettled() {
		config.Logger.Info("moving blobs into the bucket", "location", s.client.Location())
		if err := s.moveUp(ctx, home); err != nil {
			return nil, fmt.Errorf("move the blobs into the bucket: %w", err)
		}
	}
	return s, errors.Join(os.RemoveAll(filepath.Join(s.dir, blobsDir)), os.RemoveAll(filepath.Join(s.dir, logsDir)))
}

// reachBucket refuses a place that is not home's, or for a controller without one, not free.
func reachBucket(
	ctx context.Context, location string, home *record.BlobHome, alone bool,
) (_ *bucket.Client, owner string, _ error) {
	client, err := bucket.NewClient(ctx, location)
	if err != nil {
		return nil, "", fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if home.GetSettled() && home.GetLocation() != client.Location() {
		return nil, "", fmt.Errorf("%w: this controller's blobs are in %s, and not in %s; "+
			"to move them, take a backup and use `heddle restore --blobs`",
			ErrConfig, home.GetLocation(), client.Location())
	}
	owner, err = client.Owner(ctx)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("%w: %w", ErrConfig, err)
	case owner == "" && (home.GetSettled() || !alone):
		return nil, "", fmt.Errorf("%w: %s does not have this controller's blobs; "+
			"check AWS_ENDPOINT_URL, or if they are lost, restore a backup", ErrConfig, client.Location())
	// A node that has just joined has yet to learn its cluster's mark.
	case owner != "" && owner != home.GetOwner() && (alone || home != nil):
		return nil, "", taken(client)
	}
	return client, owner, nil
}

func taken(client *bucket.Client) error {
	return fmt.Errorf("%w: %s belongs to another controller, and each would collect the other's blobs; "+
		"choose another prefix, or empty this one if that controller is gone for good", ErrConfig, client.Location())
}

// moveUp copies the folder's blobs and live logs into the bucket.
func (s *storage) moveUp(ctx context.Context, home *record.BlobHome) error {
	records := &directCatalog{db: s.db}
	// A move that was cut short may have left its mark, and packs that are elsewhere.
	home = &record.BlobHome{Location: s.client.Location(), Owner: cmp.Or(home.GetOwner(), rand.Text())}
	if err := errors.Join(records.putHome(home), records.commit(noPacks())); err != nil {
		return err
	}
	var err error
	if s.owner, err = s.client.Claim(ctx, home.GetOwner()); err != nil {
		return err
	} else if s.owner != home.GetOwner() {
		return taken(s.client)
	}
	blobs, shared, err := s.inBucket(ctx, records)
	if err != nil {
		return err
	}
	if err := copyBlobs(ctx, filepath.Join(s.dir, blobsDir), blobs.NewWriter()); err != nil {
		return err
	}
	if err := shared.Import(ctx, logs.NewDir(filepath.Join(s.dir, logsDir))); err != nil {
		return err
	}
	home.Settled = true
	return records.putHome(home)
}

func copyBlobs(ctx context.Context, dir string, to blob.Writer) error {
	defer to.Abort()
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	from, err := blob.Open(dir)
	if err != nil {
		return err
	}
	defer from.Close()
	err = from.Each(ctx, func(ref digest.Ref) error {
		content, err := from.Open(ref.Digest)
		if err == nil {
			_, err = to.Add(content)
			content.Close()
		}
		if errors.Is(err, blob.ErrDamaged) { // It is lost wherever the others go.
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return to.Commit()
}

func (s *storage) inBucket(ctx context.Context, catalog bucket.Catalog) (*bucket.Blobs, *logs.Shared, error) {
	packs, err := store.Read(s.db, store.Reader.Packs)
	if err != nil {
		return nil, nil, err
	}
	shared, err := logs.NewShared(ctx, s.client, filepath.Join(s.dir, logCopiesDir))
	return bucket.NewBlobs(ctx, s.client, s.cache, catalog, packs), shared, err
}

// forTerm returns the stores of the term that has this loop, and lasts as long as ctx.
func (s *storage) forTerm(ctx context.Context, itsLoop *loop.Loop) (content.Store, logs.Live, error) {
	if s.local != nil {
		return s.local, logs.NewDir(filepath.Join(s.dir, logsDir)), nil
	}
	// A node that had only just joined could not check this at its start.
	if home, err := store.Read(s.db, store.Reader.BlobHome); err != nil {
		return nil, nil, err
	} else if home.GetOwner() != s.owner {
		return nil, nil, fmt.Errorf("%w: %s is not where this cluster has its blobs; check --blobs and AWS_ENDPOINT_URL",
			ErrConfig, s.client.Location())
	}
	return s.inBucket(ctx, loopCatalog{itsLoop})
}

func (s *storage) Close() error {
	if s.local == nil {
		return nil
	}
	return s.local.Close()
}
