package ledger

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxActRunes = 1000

// History is the journal of administration.
type History struct {
	last uint64
	out  *outbox
}

// Record journals an administrative act, in the Change that holds its effects.
func (h *History) Record(now time.Time, caller Caller, kind heddlev1.ActKind, subject string) {
	h.last++
	h.out.put(record.Table_TABLE_HISTORY, record.ActKey(h.last), &heddlev1.Act{
		Seq:     h.last,
		Time:    timestamppb.New(now),
		Kind:    kind,
		Actor:   caller.Name,
		ActorId: ShortID(caller.ID),
		Subject: fmt.Sprintf("%.*s", maxActRunes, subject),
	})
}

// Administer runs a command, and records it if it changed anything. So one that
// is repeated is journaled once.
func (h *History) Administer(
	now time.Time, caller Caller, kind heddlev1.ActKind, command func() (subject string, err error),
) error {
	before := len(h.out.writes)
	subject, err := command()
	if err == nil && len(h.out.writes) > before {
		h.Record(now, caller, kind, subject)
	}
	return err
}

// ShortID is what people are shown of a member's id.
func ShortID(id string) string { return id[:min(len(id), 12)] }
