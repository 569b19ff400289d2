package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/disk"
)

const (
	// Format is the version of the file's layout. It rises with every new table,
	// and with any change that an older release would misread.
	Format = 2
	// lockTimeout replaces bbolt's default, which is to wait forever in silence.
	lockTimeout = time.Second
	// mapSize spares commits from waiting for readers while the mapping grows.
	mapSize = 1 << 30
	// auditLimit is the size up to which every record is checked on opening.
	// A larger file would delay a restart, and is checked as it is read.
	auditLimit = 64 << 20
)

// ErrLocked means that another process has the database open.
var ErrLocked = errors.New("is in use")

// Open opens the database at path, and makes it if there is none. holder
// describes this process to a second one that finds the file locked.
func Open(path, holder string) (*Store, error) {
	s := &Store{path: path}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, fmt.Errorf("create the database %s: %w", path, disk.Explain(err, path))
		}
	}
	// The first look is read-only, so that a refused file is left untouched.
	if err := s.open(&bolt.Options{ReadOnly: true, Timeout: lockTimeout}); err != nil {
		return nil, err
	}
	if err := errors.Join(s.View(s.inspect), s.Close()); err != nil {
		return nil, err
	}
	if err := s.open(&bolt.Options{
		Timeout: lockTimeout, InitialMmapSize: mapSize, FreelistType: bolt.FreelistMapType,
	}); err != nil {
		return nil, err
	}
	if err := s.upgrade(); err != nil {
		return nil, errors.Join(fmt.Errorf("upgrade the database %s: %w", path, disk.Explain(err, path)), s.Close())
	}
	if err := os.WriteFile(s.holderFile(), []byte(holder+"\n"), 0o600); err != nil {
		return nil, errors.Join(disk.Explain(err, path), s.Close())
	}
	return s, nil
}

// upgrade gives a database of an older format the tables that it lacks.
func (s *Store) upgrade() error {
	found, err := Read(s, func(r Reader) (uint64, error) { return getNumber(r.tx, formatKey), nil })
	if err != nil || found == Format {
		return err
	}
	return s.guard(func() error { return s.db.Update(layOut) })
}

func layOut(tx *bolt.Tx) error {
	for _, name := range append(tableBuckets(), metaBucket) {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return putNumber(tx, formatKey, Format)
}

func (s *Store) holderFile() string { return s.path + ".holder" }

func (s *Store) open(options *bolt.Options) error {
	return s.guard(func() (err error) {
		s.db, err = bolt.Open(s.path, 0o600, options)
		var unreadable *fs.PathError
		switch {
		case errors.Is(err, berrors.ErrTimeout):
			holder, readErr := os.ReadFile(s.holderFile())
			if readErr != nil {
				holder = []byte("another process")
			}
			return fmt.Errorf("the database %s %w by %s; stop that controller, or give this one another HEDDLE_HOME",
				s.path, ErrLocked, strings.TrimSpace(string(holder)))
		case errors.As(err, &unreadable) && unreadable.Op == "open":
			return err
		case err != nil:
			return fmt.Errorf("%w (%w)", ErrDamaged, err)
		}
		return nil
	})
}

// create builds the file under another name, so that a crash cannot leave a
// half-made database, and an empty one always means damage.
func create(path string) error {
	draft := fmt.Sprintf("%s.new-%d", path, os.Getpid())
	defer os.Remove(draft)
	db, err := bolt.Open(draft, 0o600, &bolt.Options{Timeout: lockTimeout})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if err := layOut(tx); err != nil {
			return err
		}
		return putNumber(tx, revisionKey, 0)
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace the file of a controller that got here first.
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func tableBuckets() (names [][]byte) {
	for table := 1; table < len(record.Table_name); table++ {
		names = append(names, bucketName(record.Table(table)))
	}
	return names
}

// inspect refuses a file that is cut short, of a newer format, or garbled.
func (s *Store) inspect(r Reader) error {
	info, err := os.Stat(s.path)
	if err != nil {
		return err
	}
	if info.Size() < r.tx.Size() {
		return fmt.Errorf("%w (it has %d bytes of %d)", ErrDamaged, info.Size(), r.tx.Size())
	}
	if r.tx.Bucket(metaBucket) == nil {
		return fmt.Errorf("%w (it is not a Heddle database)", ErrDamaged)
	}
	found := getNumber(r.tx, formatKey)
	if found > Format {
		return fmt.Errorf("the database %s has format %d, and this release reads format %d; upgrade heddle",
			s.path, found, Format)
	}
	for _, name := range tableBuckets() {
		bucket := r.tx.Bucket(name)
		if bucket == nil && found < Format {
			continue
		}
		if bucket == nil {
			return fmt.Errorf("%w (%s is missing)", ErrDamaged, name)
		}
		if r.tx.Size() > auditLimit {
			continue
		}
		if err := bucket.ForEach(func(_, sealed []byte) error { _, err := unseal(sealed); return err }); err != nil {
			return err
		}
	}
	return nil
}
