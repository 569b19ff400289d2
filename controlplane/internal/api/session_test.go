package api

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestOneRunnerCannotFillTheLoopsQueue(t *testing.T) {
	for size, want := range map[int]int{1: 128, 1_000_000: 8, 20_000_000: 2} {
		synctest.Test(t, func(t *testing.T) {
			// The loop is not running, as if a commit were slow.
			a := New(Parts{Loop: loop.New()})
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			s, queued := a.newSession(ctx, a.streams.Open(ctx), "loud"), 0
			for s.handle(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_PathsResolved{PathsResolved: &heddlev1.PathsResolved{Run: strings.Repeat("x", size)}}}) == nil {
				queued++
			}
			if queued != want {
				t.Errorf("%d messages of %d bytes were queued, want %d", queued, size, want)
			}
			a.Loop.Post(func(*ledger.Ledger, time.Time) {}, nil) // Another's command finds room.
		})
	}
}

func TestARunnersNewsIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, began := New(Parts{Loop: loop.New()}), time.Now()
		go func() {
			_ = a.Loop.Run(t.Context(), ledger.New(ledger.Config{}, ledger.Stored{}, began), func(*record.Change) error { return nil }, func(ledger.Output) {})
		}()
		s := a.newSession(t.Context(), a.streams.Open(t.Context()), "loud")
		for range unaskedBurst + 10*unaskedPerSecond {
			if err := s.handle(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Health{Health: &heddlev1.Health{}}}); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began).Round(time.Second); took != 10*time.Second {
			t.Errorf("it took %v on the test's clock", took)
		}
	})
}

func TestAMembersCallsWaitOnlyForItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls turns
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		call := func() error {
			_, err := calls.intercept(ctx, nil, nil, func(context.Context, any) (any, error) { return nil, nil })
			return err
		}
		occupy := func(member string) {
			for range maxCallsAtOnce {
				calls.of(member) <- struct{}{}
			}
		}
		occupy("another")
		for range 2 * maxCallsAtOnce {
			if err := call(); err != nil {
				t.Fatal(err)
			}
		}
		occupy("")
		if err := call(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call past the member's turns: %v", err)
		}
	})
}

func TestTreesAreBoundedTogether(t *testing.T) {
	blobs := blob.Memory{}
	level := []digest.Digest{blobs.Add(make([]byte, 1<<20)).Digest}
	read := readTrees(blobs, 2<<20)
	for i, fits := range []bool{true, true, false} {
		if _, err := read(level); (err == nil) != fits {
			t.Errorf("level %d: %v", i, err)
		}
	}
}

// awayStore is a bucket that does not answer.
type awayStore struct{ BlobStore }

func (awayStore) Size(digest.Digest) (int64, error) { return 0, blob.ErrUnavailable }

func TestAResultThatHasToWaitKeepsWhatItEncloses(t *testing.T) {
	a, log := New(Parts{Loop: loop.New(), Blobs: awayStore{}}), []byte("a log")
	go func() {
		_ = a.Loop.Run(t.Context(), ledger.New(ledger.Config{}, ledger.Stored{}, time.Now()), func(*record.Change) error { return nil }, func(ledger.Output) {})
	}()
	result := &heddlev1.AttemptResult{Enclosed: [][]byte{log}, Outputs: []*heddlev1.Output{{
		Receipt: &heddlev1.ArtifactReceipt{Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Sha256: digest.Of(log).String(), Size: int64(len(log))},
	}}}
	before := proto.CloneOf(result)
	if _, err := a.examine(t.Context(), result); !errors.Is(err, blob.ErrUnavailable) || !proto.Equal(result, before) {
		t.Errorf("got %v, and the result is now %v", err, result)
	}
}
