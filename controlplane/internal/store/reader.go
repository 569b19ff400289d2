package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ErrNotFound means that there is no such record.
var ErrNotFound = errors.New("not found")

// Reader reads one consistent state. What it returns is the caller's to keep.
type Reader struct{ tx *bolt.Tx }

// Revision counts the Changes applied so far.
func (r Reader) Revision() uint64 { return getNumber(r.tx, revisionKey) }

// LastRunNumber returns the highest number of a run that is still here, or zero.
func (r Reader) LastRunNumber() uint64 {
	if key, _ := r.cursor(record.Table_TABLE_RUNS).Last(); key != nil {
		return record.RunNumber(key)
	}
	return 0
}

// Run returns the run with this number.
func (r Reader) Run(number uint64) (*record.Run, error) {
	return get[record.Run](r, record.Table_TABLE_RUNS, record.RunKey(number))
}

// RunByID returns the run with this whole id.
func (r Reader) RunByID(id string) (*record.Run, error) {
	return r.indexedRun(record.Table_TABLE_RUN_IDS, []byte(id))
}

// RunByIdempotencyKey returns the run that owner submitted with key.
func (r Reader) RunByIdempotencyKey(owner, key string) (*record.Run, error) {
	return r.indexedRun(record.Table_TABLE_IDEMPOTENCY, record.IdempotencyKey(owner, key))
}

// LatestRun returns owner's latest run in a workspace, or anywhere if machine
// and path are empty.
func (r Reader) LatestRun(owner, machine, path string) (*record.Run, error) {
	return r.indexedRun(record.Table_TABLE_LATEST, record.LatestKey(owner, machine, path))
}

func (r Reader) indexedRun(index record.Table, key []byte) (*record.Run, error) {
	number, err := r.value(index, key)
	if err != nil {
		return nil, err
	}
	return r.Run(record.RunNumber(number))
}

// RunIDs returns up to limit ids that start with prefix.
func (r Reader) RunIDs(prefix string, limit int) (ids []string) {
	c := r.cursor(record.Table_TABLE_RUN_IDS)
	for key, _ := c.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)) &&
		len(ids) < limit; key, _ = c.Next() {
		ids = append(ids, string(key))
	}
	return ids
}

// LiveRunNumbers lists the unfinished runs, oldest first.
func (r Reader) LiveRunNumbers() (numbers []uint64) {
	c := r.cursor(record.Table_TABLE_LIVE_RUNS)
	for key, _ := c.First(); key != nil; key, _ = c.Next() {
		numbers = append(numbers, record.RunNumber(key))
	}
	return numbers
}

// Task returns one task of a run.
func (r Reader) Task(run uint64, index int) (*record.Task, error) {
	return get[record.Task](r, record.Table_TABLE_TASKS, record.TaskKey(run, index))
}

// Tasks lists the tasks of a run that have a record.
func (r Reader) Tasks(run uint64) (map[int]*record.Task, error) {
	tasks := map[int]*record.Task{}
	return tasks, scan(r, record.Table_TABLE_TASKS, record.RunKey(run), nil, func(key []byte, t *record.Task) bool {
		tasks[record.TaskIndex(key)] = t
		return true
	})
}

// Attempt returns an attempt that has ended.
func (r Reader) Attempt(run uint64, task int, number uint32) (*record.Attempt, error) {
	return get[record.Attempt](r, record.Table_TABLE_ATTEMPTS, record.AttemptKey(run, task, number))
}

// Attempts returns the attempts of a task that have ended, oldest first.
func (r Reader) Attempts(run uint64, task int) ([]*record.Attempt, error) {
	return list[record.Attempt](r, record.Table_TABLE_ATTEMPTS, record.TaskKey(run, task), nil, All)
}

// Landings returns up to limit landings of a run, from the one after a number.
func (r Reader) Landings(run uint64, after uint32, limit int) ([]*heddlev1.Landing, error) {
	return list[heddlev1.Landing](r, record.Table_TABLE_LANDINGS, record.RunKey(run), record.LandingKey(run, after+1),
		limit)
}

// Events returns up to limit entries of a run's journal, from the one after a seq.
func (r Reader) Events(run, after uint64, limit int) ([]*heddlev1.Event, error) {
	return list[heddlev1.Event](r, record.Table_TABLE_JOURNAL, record.RunKey(run), record.EventKey(run, after+1), limit)
}

// History returns up to limit administrative acts, from the one after a seq.
func (r Reader) History(after uint64, limit int) ([]*heddlev1.Act, error) {
	return list[heddlev1.Act](r, record.Table_TABLE_HISTORY, nil, record.ActKey(after+1), limit)
}

// Notices returns up to limit notices, from the one after a key.
func (r Reader) Notices(after []byte, limit int) (page []record.Keyed[*record.Notice], err error) {
	err = scan(r, record.Table_TABLE_NOTICES, nil, append(bytes.Clone(after), 0),
		func(key []byte, n *record.Notice) bool {
			page = append(page, record.Keyed[*record.Notice]{Key: bytes.Clone(key), Value: n})
			return len(page) != limit
		})
	return page, err
}

// Member returns the holder of a key.
func (r Reader) Member(id string) (*record.Member, error) {
	return get[record.Member](r, record.Table_TABLE_MEMBERS, []byte(id))
}

// Fleet returns all that outlives runs.
func (r Reader) Fleet() (f record.Fleet, err error) {
	var errs [10]error
	f.Claims, errs[0] = list[record.Claim](r, record.Table_TABLE_CLAIMS, nil, nil, All)
	f.Runners, errs[1] = list[record.Runner](r, record.Table_TABLE_RUNNERS, nil, nil, All)
	f.Tokens, errs[2] = list[record.Token](r, record.Table_TABLE_TOKENS, nil, nil, All)
	f.Members, errs[3] = list[record.Member](r, record.Table_TABLE_MEMBERS, nil, nil, All)
	f.Producers, errs[4] = list[heddlev1.Producer](r, record.Table_TABLE_PRODUCERS, nil, nil, All)
	f.Skills, errs[5] = list[heddlev1.Skill](r, record.Table_TABLE_SKILLS, nil, nil, All)
	f.Uploads, errs[6] = list[record.Upload](r, record.Table_TABLE_UPLOADS, nil, nil, All)
	f.Sweep, errs[7] = r.Sweep()
	f.Triggers, errs[8] = list[record.Trigger](r, record.Table_TABLE_TRIGGERS, nil, nil, All)
	f.Pulls, errs[9] = list[record.Pull](r, record.Table_TABLE_PULLS, nil, nil, All)
	if key, _ := r.cursor(record.Table_TABLE_HISTORY).Last(); key != nil {
		f.LastAct = binary.BigEndian.Uint64(key)
	}
	return f, errors.Join(errs[:]...)
}

// All is the limit that is none.
const All = -1

// message is a pointer to a generated struct.
type message[T any] interface {
	*T
	proto.Message
}

func (r Reader) cursor(table record.Table) *bolt.Cursor {
	return r.tx.Bucket(bucketName(table)).Cursor()
}

func (r Reader) value(table record.Table, key []byte) ([]byte, error) {
	sealed := r.tx.Bucket(bucketName(table)).Get(key)
	if sealed == nil {
		return nil, ErrNotFound
	}
	return unseal(sealed)
}

func get[T any, M message[T]](r Reader, table record.Table, key []byte) (M, error) {
	value, err := r.value(table, key)
	if err != nil {
		return nil, err
	}
	return decode[T, M](value)
}

func decode[T any, M message[T]](value []byte) (M, error) {
	m := M(new(T))
	if err := proto.Unmarshal(value, m); err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	return m, nil
}

// scan visits the records under prefix, from the key from if that is given.
func scan[T any, M message[T]](
	r Reader, table record.Table, prefix, from []byte, visit func(key []byte, m M) bool,
) error {
	if from == nil {
		from = prefix
	}
	c := r.cursor(table)
	for key, sealed := c.Seek(from); key != nil && bytes.HasPrefix(key, prefix); key, sealed = c.Next() {
		value, err := unseal(sealed)
		if err != nil {
			return err
		}
		m, err := decode[T, M](value)
		if err != nil || !visit(key, m) {
			return err
		}
	}
	return nil
}

func list[T any, M message[T]](r Reader, table record.Table, prefix, from []byte, limit int) (page []M, err error) {
	err = scan(r, table, prefix, from, func(_ []byte, m M) bool {
		page = append(page, m)
		return len(page) != limit
	})
	return page, err
}

// Read returns one answer from one view of the store.
func Read[T any](s *Store, query func(Reader) (T, error)) (answer T, err error) {
	err = s.View(func(r Reader) (err error) {
		answer, err = query(r)
		return err
	})
	return answer, err
}
