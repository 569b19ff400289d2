package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func putRun(base, number uint64, name string) *record.Change {
	value := must(proto.Marshal(&record.Run{Number: number, Status: &heddlev1.Run{Name: name}}))
	return &record.Change{
		Base: base, Writes: []*record.Write{{Table: record.Table_TABLE_RUNS, Key: record.RunKey(number), Value: value}},
	}
}

func TestContractStaleRevisionIsAConflict(t *testing.T) {
	s := must(Open(filepath.Join(t.TempDir(), "db"), "test"))
	defer s.Close()
	if err := s.Commit(putRun(0, 1, "first")); err != nil {
		t.Fatal(err)
	}
	if err := s.Commit(putRun(0, 1, "second")); !errors.Is(err, ErrConflict) {
		t.Errorf("a second write against revision 0 gave %v, want a conflict", err)
	}
	err := s.View(func(r Reader) error {
		run, err := r.Run(1)
		if run.GetStatus().GetName() != "first" || r.Revision() != 1 {
			t.Errorf("the store holds %v at revision %d", run, r.Revision())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestContractLockHasATimeoutAndNamesItsHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := must(Open(path, "process 41 on build-1"))
	defer s.Close()
	_, err := Open(path, "the second")
	if !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), "process 41 on build-1") {
		t.Errorf("a second open gave %v", err)
	}
}

func TestDamagedDatabaseIsRefusedUntouched(t *testing.T) {
	original := filepath.Join(t.TempDir(), "db")
	s := must(Open(original, "test"))
	for n := range uint64(200) {
		if err := s.Commit(putRun(n, n+1, "nightly"+strings.Repeat("-", 200))); err != nil {
			t.Fatal(err)
		}
	}
	s.Close()
	sound, page := must(os.ReadFile(original)), os.Getpagesize()

	for name, damaged := range map[string][]byte{
		"empty":            {},
		"not a database":   bytes.Repeat([]byte("garbage\n"), 4096),
		"cut short":        sound[:4*page],
		"pages of garbage": append(bytes.Clone(sound[:2*page]), bytes.Repeat([]byte{0xab}, len(sound)-2*page)...),
		"a changed byte":   bytes.ReplaceAll(sound, []byte("nightly"), []byte("Nightly")),
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "db")
			if err := os.WriteFile(path, damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := Open(path, "test"); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), path) {
				t.Errorf("Open gave %v, want it to name the damaged file", err)
			}
			if !bytes.Equal(must(os.ReadFile(path)), damaged) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := must(Open(path, "test"))
	if err := s.db.Update(func(tx *bolt.Tx) error { return putNumber(tx, formatKey, Format+1) }); err != nil {
		t.Fatal(err)
	}
	s.Close()
	if _, err := Open(path, "test"); err == nil || !strings.Contains(err.Error(), "upgrade heddle") {
		t.Errorf("Open gave %v", err)
	}
}
