package ledger

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// changeBudget is the size at which the ledger stops adding work of its own
	// to a Change. The rest goes into the next one.
	changeBudget = 384 << 10
	// batchBudget is the size at which a LeaseBatch is closed.
	batchBudget = 1 << 20
)

// StreamID names one stream of one runner. Zero is no stream.
type StreamID uint64

// Message is something to send on a stream.
type Message struct {
	To StreamID
	// Body is nil to say that the stream has been replaced, and should be closed.
	Body *heddlev1.AttachResponse
}

// Output is all that one Flush decided.
type Output struct {
	// Change is nil if there is nothing to store.
	Change   *record.Change
	Messages []Message
	// Journaled has the ids of the runs that changed.
	Journaled []string
	// Finished has the runs that ended.
	Finished []*heddlev1.Run
	// Started has the runs that came into memory, or gained tasks.
	Started []LiveRun
	// Held has the leases that began, were loaded, or have a new holder. Some may be in Ended too.
	Held []LiveLease
	// Granted has the leases that went to runners.
	Granted []Grant
	// TakeBacks are each to be answered once, with Runs.TookBack.
	TakeBacks []TakeBack
	// Noticed says that there are new notices.
	Noticed bool
	// Ended has the attempts whose leases ended.
	Ended []EndedAttempt
	// Revoked has the ids of the members that were removed.
	Revoked []string
	// More says that work is left over, and Flush should be called again at once.
	More bool
}

// EndedAttempt names an attempt whose lease has ended.
type EndedAttempt struct {
	Run, Task string
	// Attempt has no finished_at if its lease was returned unstarted.
	Attempt *heddlev1.Attempt
	// HasLogs says that its receipts hold its logs, so the live ones can go.
	HasLogs bool
}

// Result is one word for how the attempt went, or empty if it never started.
func (e EndedAttempt) Result() string {
	switch termination := e.Attempt.GetTermination(); {
	case e.Attempt.GetFinishedAt() == nil:
		return ""
	case e.Attempt.GetFailure() == nil:
		return "succeeded"
	case termination == heddlev1.Termination_TERMINATION_TIMED_OUT:
		return "timed_out"
	case termination == heddlev1.Termination_TERMINATION_CANCELLED ||
		termination == heddlev1.Termination_TERMINATION_LOST:
		return words.Of(termination)
	}
	return "failed"
}

// Grant is a lease that went to a runner.
type Grant struct {
	Run, Task, Attempt, Runner string
	// Delay is how long the task had been ready.
	Delay time.Duration
}

// outbox collects an Output.
type outbox struct {
	// revision is the store's, once every Change that was taken is committed.
	revision uint64
	// budget is changeBudget, but for tests of what spills over.
	budget             int
	writes             []*record.Write
	size               int
	messages           []Message
	batches            map[StreamID]*openBatch
	journaled, revoked []string
	finished           []*heddlev1.Run
	started            []LiveRun
	held               []LiveLease
	granted            []Grant
	takeBacks          []TakeBack
	noticed            bool
	ended              []EndedAttempt
}

type openBatch struct {
	batch *heddlev1.LeaseBatch
	size  int
}

func (o *outbox) full() bool { return o.size >= o.budget }

// put encodes value now, so later changes to it do not reach this Change.
func (o *outbox) put(table record.Table, key []byte, value proto.Message) {
	o.putBytes(table, key, encode(value))
}

func encode(value proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(value)
	if err != nil {
		// Only text that is not UTF-8 fails, and all of ours came through a decoder that checks it.
		panic(fmt.Sprintf("encode a %T: %v", value, err))
	}
	return data
}

func (o *outbox) putBytes(table record.Table, key, value []byte) {
	o.writes = append(o.writes, &record.Write{Table: table, Key: key, Value: value})
	o.size += len(key) + len(value)
}

func (o *outbox) delete(table record.Table, key []byte) {
	o.writes = append(o.writes, &record.Write{Table: table, Key: key, Delete: true})
	o.size += len(key)
}

func (o *outbox) deletePrefix(table record.Table, prefix []byte) {
	o.writes = append(o.writes, &record.Write{Table: table, Key: prefix, Delete: true, Prefix: true})
	o.size += len(prefix)
}

func (o *outbox) send(to StreamID, body *heddlev1.AttachResponse) {
	if to != 0 {
		o.messages = append(o.messages, Message{To: to, Body: body})
	}
}

func (o *outbox) sendLease(to StreamID, lease *heddlev1.Lease) {
	open := o.batches[to]
	if open == nil || open.size >= batchBudget {
		open = &openBatch{batch: &heddlev1.LeaseBatch{}}
		if o.batches == nil {
			o.batches = map[StreamID]*openBatch{}
		}
		o.batches[to] = open
		o.send(to, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Leases{Leases: open.batch}})
	}
	open.batch.Leases = append(open.batch.Leases, lease)
	open.size += proto.Size(lease)
}

func (o *outbox) take() Output {
	output := Output{
		Messages: o.messages, Journaled: o.journaled, Finished: o.finished, Ended: o.ended, Revoked: o.revoked,
		Started: o.started, Held: o.held, Granted: o.granted, TakeBacks: o.takeBacks, Noticed: o.noticed,
		More: o.full(),
	}
	if len(o.writes) > 0 {
		output.Change = &record.Change{Base: o.revision, Writes: o.writes}
		o.revision++
	}
	*o = outbox{revision: o.revision, budget: o.budget}
	return output
}
