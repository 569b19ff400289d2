package pool

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBlobs(t *testing.T, dir, owner string, undelivered ...string) *Blobs {
	b, err := OpenBlobs(dir, owner, undelivered)
	check(t, err)
	t.Cleanup(b.Close)
	return b
}

func TestCheckoutsGoBySizeAndAgeButNotWhileHeld(t *testing.T) {
	p, blobs := Pool{Dir: t.TempDir(), Capacity: 9}, openBlobs(t, t.TempDir(), t.TempDir())
	var berths []*Place
	for i, workspace := range []string{"held", "older", "newer"} {
		b, err := p.Take(workspace)
		check(t, err)
		check(t, os.MkdirAll(b.Dir()+"/locked", 0o700))
		check(t, os.WriteFile(b.Dir()+"/locked/file", bytes.Repeat([]byte("x"), 1<<20), 0o400))
		check(t, os.Chmod(b.Dir()+"/locked", 0o500))
		if berths = append(berths, b); i > 0 {
			b.Release()
		}
		check(t, os.Chtimes(b.Lock.Name(), time.Time{}, time.Now().Add(time.Duration(i-3)*time.Minute)))
	}
	want := func(limits Limits, left string) {
		t.Helper()
		check(t, Trim(t.Context(), blobs, p, nil, limits, time.Now()))
		got := ""
		for _, b := range berths {
			if _, err := os.Stat(b.Dir()); err == nil {
				got += readText(b.dir, workspaceFile) + " "
			}
		}
		if got != left {
			t.Errorf("%+v left %q, want %q", limits, got, left)
		}
	}
	want(Limits{4 << 20, time.Hour}, "held older newer ")
	want(Limits{3 << 20, time.Hour}, "held newer ")
	want(Limits{4 << 20, time.Second}, "held ")
	berths[0].Release()
	want(Limits{1, time.Hour}, "")
}

func TestBlobsStayUntilTheirLastBorrowerIsAnswered(t *testing.T) {
	dir, home := t.TempDir(), t.TempDir()
	one, other := openBlobs(t, dir, home), openBlobs(t, dir, t.TempDir())
	trim := func(b *Blobs) {
		check(t, Trim(t.Context(), b, Pool{Dir: dir + "/none"}, nil, Limits{1, time.Hour}, time.Now()))
	}
	put := func(b *Blobs, attempt string) digest.Digest {
		store, err := b.Borrow(attempt)
		check(t, err)
		ref, err := blob.Put(store.NewBatch(), []byte(attempt))
		check(t, err)
		return ref.Digest
	}
	wantStores := func(when string, want int) {
		t.Helper()
		if got := other.folders(""); len(got) != want {
			t.Errorf("%s: %q, want %d", when, got, want)
		}
	}
	result := put(one, "undelivered")
	trim(one)
	one.Close()
	trim(other)
	put(other, "later")
	wantStores("with a retired store and its successor", 2)
	other.Return("later")
	trim(other)

	one = openBlobs(t, dir, home, "undelivered")
	trim(one)
	_, err := blob.Read(one, result, 100)
	check(t, err)
	one.Return("undelivered")
	trim(one)
	wantStores("once answered", 0)

	put(one, "abandoned")
	one.Close()
	check(t, os.Remove(home))
	check(t, Trim(t.Context(), other, Pool{Dir: dir + "/none"}, nil, Limits{1 << 30, time.Hour}, time.Now().Add(2*time.Hour)))
	wantStores("when it is old, and its runner's folder is gone", 0)
}

func TestABuildCacheGoesOnlyWhenNobodyHoldsIt(t *testing.T) {
	dir := t.TempDir()
	blobs, err := OpenBlobs(dir, dir, nil)
	check(t, err)
	defer blobs.Close()
	caches := Caches{Dir: dir + "/caches"}
	trim := func(limit int64) {
		check(t, Trim(t.Context(), blobs, Pool{Dir: dir + "/none"}, []Caches{caches}, Limits{limit, time.Hour}, time.Now()))
	}
	borrow := func() *Cache {
		cache, err := caches.Borrow("project")
		check(t, err)
		return cache
	}
	cache := borrow()
	id, version := cache.ID(), cache.Version()
	check(t, cache.Change(func(files string) error { return os.WriteFile(files+"/entry", make([]byte, 1<<20), 0o600) }))
	trim(1)
	cache.Release()
	trim(2 << 20)

	cache = borrow()
	if _, err := os.Stat(cache.Files() + "/entry"); err != nil || cache.ID() != id || cache.Version() == version {
		t.Errorf("held, and then within the limit: %v; its version went from %q to %q", err, version, cache.Version())
	}
	cache.Release()
	trim(1 << 19)

	cache = borrow()
	defer cache.Release()
	if _, err := os.Stat(cache.Files() + "/entry"); err == nil || cache.ID() == id {
		t.Errorf("over the limit: the entry is left (%v), or the id is the same", err)
	}
}
