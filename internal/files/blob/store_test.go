package blob

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func numbered(count int) (blobs [][]byte) {
	for i := range count {
		blobs = append(blobs, fmt.Appendf(nil, "blob %d", i))
	}
	return blobs
}

func addAll(t *testing.T, s *Store, blobs [][]byte) *Batch {
	t.Helper()
	batch := s.NewBatch()
	for _, data := range blobs {
		if ref, err := batch.Add(bytes.NewReader(data)); err != nil || ref != (Memory{}).Add(data) {
			t.Errorf("got %v, %v", ref, err)
		}
	}
	return batch
}

func storeAll(t *testing.T, s *Store, blobs [][]byte) {
	t.Helper()
	if err := addAll(t, s, blobs).Commit(); err != nil {
		t.Error(err)
	}
}

func wantAll(t *testing.T, s *Store, blobs [][]byte) {
	t.Helper()
	for _, data := range blobs {
		size, _ := s.Size(digest.Of(data))
		if got, err := Read(s, digest.Of(data), size); err != nil || !bytes.Equal(got, data) {
			t.Errorf("got %.20q, %v; want %.20q", got, err, data)
		}
	}
}

func files(dir, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(dir, pattern))
	return found
}

func TestSmallBlobsShareAPackAndNothingIsStoredTwice(t *testing.T) {
	dir := t.TempDir()
	blobs := append(numbered(100), nil, []byte("blob 1"), make([]byte, maxPackedBytes), make([]byte, maxPackedBytes+1))
	for range 2 {
		s := open(t, dir)
		if len(s.packs.blobs) > 0 {
			t.Error("opening read an index")
		}
		storeAll(t, s, blobs)
		wantAll(t, s, blobs)
		if packs, loose, temp := files(dir, "packs/*.pack"), files(dir, "loose/*"), files(dir, "tmp/*"); len(packs) != 1 || len(loose) != 1 || len(temp) != 0 {
			t.Errorf("got %q, %q and %q", packs, loose, temp)
		}
	}
}

func TestAnAbortedBatchLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	batch := addAll(t, s, append(numbered(20), make([]byte, 1<<20)))
	if _, err := batch.Add(io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), iotest.ErrReader(os.ErrClosed))); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v", err)
	}
	batch.Abort()
	if batch.Commit() == nil {
		t.Error("an aborted batch committed")
	}
	if _, err := s.Open(digest.Of([]byte("blob 1"))); !errors.Is(err, ErrNotFound) || len(files(dir, "*/*")) != 1 {
		t.Errorf("got %v with %q", err, files(dir, "*/*"))
	}
}

func TestStoresShareAFolder(t *testing.T) {
	dir := t.TempDir()
	stores, blobs := []*Store{open(t, dir), open(t, dir)}, numbered(400)
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			mine := blobs[i*20:][:3+i*4]
			storeAll(t, stores[i%2], mine)
			wantAll(t, stores[1-i%2], mine)
		})
	}
	writers.Wait()
}

func TestDamageIsNamedSetAsideAndMended(t *testing.T) {
	flip := func(data []byte) []byte { data[0]++; return data }
	for name, tc := range map[string]struct {
		count  int
		damage func([]byte) []byte
	}{
		"loose":         {1, flip},
		"loose emptied": {1, func([]byte) []byte { return nil }},
		"packed":        {20, flip},
		"pack cut":      {20, func([]byte) []byte { return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			dir, blobs := t.TempDir(), numbered(tc.count)
			s, other := open(t, dir), open(t, dir)
			storeAll(t, s, blobs)
			wantAll(t, s, blobs)
			wantAll(t, other, blobs)
			var victim digest.Digest
			var at location
			for _, data := range blobs {
				if found, _ := s.locate(digest.Of(data)); found.offset == 0 {
					victim, at, blobs = digest.Of(data), found, [][]byte{data}
				}
			}
			data, _ := os.ReadFile(at.file)
			if err := os.WriteFile(at.file, tc.damage(data), 0o600); err != nil {
				t.Fatal(err)
			}
			_, err := Read(s, victim, 100)
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), victim.String()+" in "+at.file) {
				t.Errorf("got %v", err)
			}
			if s.Has(victim) || open(t, dir).Has(victim) {
				t.Error("the damaged blob still counts as present")
			}
			if _, err := Put(s.NewBatch(), blobs[0]); err != nil {
				t.Fatal(err)
			}
			for _, reader := range []*Store{s, other, open(t, dir)} {
				wantAll(t, reader, blobs)
			}
		})
	}
}

func TestOpenSweepsOnlyAbandonedFiles(t *testing.T) {
	dir := t.TempDir()
	batch, old := addAll(t, open(t, dir), numbered(20)), time.Now().Add(-2*abandonedAfter)
	if err := errors.Join(os.WriteFile(dir+"/tmp/old", nil, 0o600), os.Chtimes(dir+"/tmp/old", old, old)); err != nil {
		t.Fatal(err)
	}
	open(t, dir)
	if err := batch.Commit(); err != nil || len(files(dir, "tmp/*")) > 0 {
		t.Errorf("got %v with %q", err, files(dir, "tmp/*"))
	}
}

func TestLargeBlobsStream(t *testing.T) {
	s, data := open(t, t.TempDir()), make([]byte, 32<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	ref, err := Put(s.NewBatch(), data)
	if err != nil {
		t.Fatal(err)
	}
	content, err := s.Open(ref.Digest)
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	size, err := io.Copy(io.Discard, content)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || size != ref.Size || allocated > 4<<20 {
		t.Errorf("read %d bytes with %v, allocating %d", size, err, allocated)
	}
	if _, err := Read(s, ref.Digest, 100); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

// With the folder gone, a flush shows as a failure.
func TestOnlyAnUnflushedNameCostsAFlush(t *testing.T) {
	s, blobs := open(t, t.TempDir()), numbered(minPackBlobs)
	storeAll(t, s, blobs)
	d := digest.Of(blobs[0])
	at, err := s.locate(d)
	if err := errors.Join(err, os.RemoveAll(s.path(packDir))); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		file    string
		by      int
		flushes bool
	}{{"another", 1, false}, {at.file, 1, true}, {at.file, 1, true}, {at.file, -1, true}, {at.file, -1, false}} {
		s.unflushed.add([]stagedFile{{final: step.file}}, step.by)
		if _, err := s.Size(d); (err != nil) != step.flushes {
			t.Errorf("after %+v: got %v", step, err)
		}
	}
}
