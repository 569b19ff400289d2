package evidence

import (
	"errors"
	"testing"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// awayStore is a bucket that does not answer.
type awayStore struct{ content.Store }

func TestAResultThatHasToWaitKeepsWhatItEncloses(t *testing.T) {
	log := []byte("a log")
	e := New(nil, query.NewLive(nil), content.Blobs{Store: awayStore{}, Guard: gc.NewGuard()}, hclog.NewNullLogger())
	result := &heddlev1.AttemptResult{Enclosed: [][]byte{log}, Outputs: []*heddlev1.Output{{
		Receipt: &heddlev1.ArtifactReceipt{
			Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Sha256: digest.Of(log).String(), Size: int64(len(log)),
		},
	}}}
	before := proto.CloneOf(result)
	if _, err := e.Examine("member", result); !errors.Is(err, blob.ErrUnavailable) || !proto.Equal(result, before) {
		t.Errorf("got %v, and the result is now %v", err, result)
	}
}

func (awayStore) Size(digest.Digest) (int64, error) { return 0, blob.ErrUnavailable }
