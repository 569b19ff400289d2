// Package record owns the messages and keys that the controller stores. It
// does no I/O, so the ledger can describe a Change without knowing the store.
package record

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Keys are big-endian and start with the run's number. New records so fall at
// the end of their table, and a commit dirties few pages.

// RunKey is a run's key, and the prefix of all that belongs to it.
func RunKey(run uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 0, 16), run) }

// RunNumber reads the number at the start of a key, or in an index's value.
func RunNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key) }

// TaskKey is a task's key, and the prefix of its attempts.
func TaskKey(run uint64, task int) []byte {
	return binary.BigEndian.AppendUint32(RunKey(run), uint32(task))
}

// TaskIndex reads the task's place in the plan from a TaskKey.
func TaskIndex(key []byte) int { return int(binary.BigEndian.Uint32(key[8:])) }

// AttemptKey is an attempt's key.
func AttemptKey(run uint64, task int, attempt uint32) []byte {
	return binary.BigEndian.AppendUint32(TaskKey(run, task), attempt)
}

// LandingKey is a landing's key.
func LandingKey(run uint64, landing uint32) []byte {
	return binary.BigEndian.AppendUint32(RunKey(run), landing)
}

// EventKey is a journal entry's key.
func EventKey(run, seq uint64) []byte { return binary.BigEndian.AppendUint64(RunKey(run), seq) }

// ActKey is an administrative act's key.
func ActKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

// NoticeKey is the key of a notice that tells of no run, by its place in a Change. No run has the number zero.
func NoticeKey(revision uint64, write int) []byte {
	return binary.BigEndian.AppendUint32(EventKey(0, revision), uint32(write))
}

// PullKey is a pull request's key. The repository is in its normal form.
func PullKey(repo string, number uint64) []byte {
	return binary.BigEndian.AppendUint64(hashed(repo), number)
}

// UsageKey is the key of a row of spending. It starts with the day.
func UsageKey(row *heddlev1.UsageRow) []byte {
	return append([]byte(row.GetDay()), hashed(strconv.FormatBool(row.GetOwnerFixed()),
		strconv.Quote(row.GetOwner()), strconv.Quote(row.GetModel()), row.GetTrigger(), row.GetName())[:16]...)
}

// LimitKey is a limit's key.
func LimitKey(limit *heddlev1.Limit) []byte {
	return append([]byte{byte(limit.GetPer())}, limit.GetMember()...)
}

// IdempotencyKey is the key of an owner's idempotency key.
func IdempotencyKey(owner, key string) []byte { return hashed(owner, key) }

// LatestKey is the key of an owner's latest run in a workspace, or anywhere
// if machine and path are empty.
func LatestKey(owner, machine, path string) []byte { return hashed(owner, machine, path) }

// LatestKeys are the keys under which a run is the latest when it is submitted.
func LatestKeys(run *Run) [][]byte {
	return [][]byte{LatestKey(run.GetOwner(), "", ""),
		LatestKey(run.GetOwner(), run.GetMachineId(), run.GetStatus().GetWorkspace().GetPath())}
}

// The keys of TABLE_FACTS.
const (
	SweepKey    = "sweep"
	BlobHomeKey = "blob home"
	// CountedKey is there, with no value, once TABLE_USAGE has all that the stored attempts have spent.
	CountedKey = "counted"
)

// hashed gives text of any length a key of one length.
func hashed(parts ...string) []byte {
	sum := digest.Of([]byte(strings.Join(parts, "\x00")))
	return sum[:]
}

// Fleet is the stored state that outlives runs.
type Fleet struct {
	Claims    []*Claim
	Runners   []*Runner
	Tokens    []*Token
	Members   []*Member
	Producers []*heddlev1.Producer
	// LastAct is the seq of the latest administrative act.
	LastAct uint64
	Skills  []*heddlev1.Skill
	Uploads []*Upload
	Sweep   *Sweep

	Triggers []*Trigger
	Pulls    []*Pull
}

// Spending is the stored state that limits are held against.
type Spending struct {
	// Rows are those from the day Since on.
	Rows    []*heddlev1.UsageRow
	Since   string
	Tabs    []*Tab
	Limits  []*Limit
	Counted bool
}

// Keyed is a record with its key.
type Keyed[T any] struct {
	Key   []byte
	Value T
}
