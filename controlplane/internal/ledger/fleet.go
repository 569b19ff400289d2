package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// withdrawal is how long a runner is not offered tasks for a tool that could not work there.
const withdrawal = time.Minute

// Fleet is the runners that have been welcomed, and what each can take now.
type Fleet struct {
	byKey    map[string]*runner
	byStream map[StreamID]*runner
	// online is in the order of arrival, which keeps placement deterministic.
	online    []*runner
	freeSlots int
	// vacancies have the grants of the runners that have left, by a key of their own.
	vacancies map[string]*record.Runner
	// version rises whenever the answer to "who could take this" may change.
	version uint64

	out    *outbox
	timers *timers
}

func newFleet(stored []*record.Runner, now time.Time, out *outbox, timers *timers) *Fleet {
	f := &Fleet{byKey: map[string]*runner{}, byStream: map[StreamID]*runner{}, version: 1, out: out, timers: timers}
	f.vacancies = map[string]*record.Runner{}
	for _, rec := range stored {
		if strings.HasPrefix(rec.GetKey(), vacancyPrefix) {
			f.vacancies[rec.GetKey()] = rec
			continue
		}
		f.byKey[rec.GetKey()] = &runner{
			record:     rec,
			slots:      int(rec.GetHello().GetSlots()),
			leases:     map[string]*lease{},
			expectedBy: now.Add(redialGrace),
		}
	}
	return f
}

func (f *Fleet) put(host *runner) {
	f.byKey[host.record.GetKey()] = host
	f.out.put(record.Table_TABLE_RUNNERS, []byte(host.record.GetKey()), host.record)
}

func (f *Fleet) remove(host *runner) {
	delete(f.byKey, host.record.GetKey())
	f.out.delete(record.Table_TABLE_RUNNERS, []byte(host.record.GetKey()))
}

func (f *Fleet) connect(host *runner, stream StreamID) {
	f.change(host, func() { host.stream = stream })
	host.absences++
	host.expectedBy = time.Time{}
	f.byStream[stream] = host
	f.online = append(f.online, host)
	f.version++
}

func (f *Fleet) disconnect(host *runner) {
	host.checks = nil
	host.refused = nil
	host.record.Hello.Health = nil // Its next Hello says how it is by then.
	delete(f.byStream, host.stream)
	f.online = slices.DeleteFunc(f.online, func(other *runner) bool { return other == host })
	f.change(host, func() { host.stream = 0 })
	f.version++
}

// withdraw keeps the tasks of a tool away from a runner for a while.
func (f *Fleet) withdraw(host *runner, tool, cause string, now time.Time) {
	if host.withdrawn[tool] != "" {
		return
	}
	if host.withdrawn == nil {
		host.withdrawn = map[string]string{}
	}
	host.withdrawn[tool] = cause
	f.version++
	f.timers.add(now.Add(withdrawal), func(time.Time) {
		delete(host.withdrawn, tool)
		f.version++
	})
}

// forgetIncarnations is for a restore. A runner that has restarted since the
// backup no longer knows the incarnation on record.
func (f *Fleet) forgetIncarnations() {
	for _, key := range slices.Sorted(maps.Keys(f.byKey)) {
		f.byKey[key].record.Hello.Incarnation = ""
		f.put(f.byKey[key])
	}
}

// change keeps the count of free slots true across a change to host.
func (f *Fleet) change(host *runner, change func()) {
	f.freeSlots -= host.free()
	change()
	f.freeSlots += host.free()
}

// SetHealth notes whether a runner can take work.
func (f *Fleet) SetHealth(stream StreamID, health *heddlev1.Health) {
	if host := f.byStream[stream]; host != nil {
		host.record.Hello.Health = health
		f.version++
		if health.GetLeaving() {
			f.out.send(stream, &heddlev1.AttachResponse{
				Message: &heddlev1.AttachResponse_LeasingEnded{LeasingEnded: &heddlev1.LeasingEnded{}},
			})
		}
	}
}

// SetTools replaces the tools that a runner offers. Its leases stand.
func (f *Fleet) SetTools(stream StreamID, changed *heddlev1.ToolsChanged) {
	if host := f.byStream[stream]; host != nil {
		host.record.Hello.Tools = changed.GetTools()
		host.record.Hello.BrokenTools = changed.GetBrokenTools()
		f.put(host)
		f.version++
	}
}

// Messenger is a runner that can be sent on an errand.
type Messenger struct {
	Name   string
	Stream StreamID
}

// Messengers lists the connected runners that were granted a repository, oldest stream
// first. One that serves a single run is a user's own, and is not believed.
func (f *Fleet) Messengers(url string) (connected []Messenger, away []string) {
	grants := func(host *runner) bool {
		hello := host.record.GetHello()
		return hello.GetOnlyRun() == "" && repo.Granted(hello.GetRepos(), url)
	}
	available := func(host *runner) bool {
		return host.connected() && host.record.GetDrainedBy() == "" &&
			!host.record.GetHello().GetHealth().GetLeaving()
	}
	for _, host := range f.byKey {
		switch {
		case !grants(host):
		case available(host):
			connected = append(connected, Messenger{Name: host.name(), Stream: host.stream})
		default:
			away = append(away, host.name())
		}
	}
	slices.SortFunc(connected, func(a, b Messenger) int { return cmp.Compare(a.Stream, b.Stream) })
	slices.Sort(away)
	if f.expects(url) {
		away = append(away, "those that start on demand")
	}
	return connected, away
}

// Broadcast sends a message to every runner that is connected.
func (f *Fleet) Broadcast(message *heddlev1.AttachResponse) {
	for _, host := range f.online {
		f.out.send(host.stream, message)
	}
}

func (f *Fleet) dismissRunnerOf(run string) {
	host := f.byKey[ownRunnerKey(run)]
	if host == nil {
		return
	}
	if host.connected() {
		f.dismiss(host.stream)
		f.disconnect(host)
	}
	f.remove(host)
}

func (f *Fleet) dismiss(stream StreamID) {
	f.out.send(stream, &heddlev1.AttachResponse{
		Message: &heddlev1.AttachResponse_Dismissal{Dismissal: &heddlev1.Dismissal{}},
	})
}

// Drain stops giving a runner work, or with false starts again. It goes on with
// what it holds, and stays drained across its restarts and the controller's.
func (f *Fleet) Drain(caller Caller, name string, drained bool) (*heddlev1.Runner, error) {
	host := f.byKey[name]
	if host == nil || host.record.GetHello().GetOnlyRun() != "" {
		return nil, errcode.RunnerNotFound.Wrap(refusal.New(refusal.ErrNotFound, "there is no runner %.140q", name))
	}
	if drained != (host.record.GetDrainedBy() != "") {
		host.record.DrainedBy = ""
		if drained {
			host.record.DrainedBy = caller.Name
		}
		f.version++
		f.put(host)
	}
	return host.describe(), nil
}

// List lists the runners, by name. heard says when an open stream last carried anything.
func (f *Fleet) List(heard func(StreamID) time.Time) (runners []*heddlev1.Runner) {
	for _, host := range f.byKey {
		described := host.describe()
		if at := heard(host.stream); !at.IsZero() {
			described.LastContact = timestamppb.New(at)
		}
		runners = append(runners, described)
	}
	slices.SortFunc(runners, func(a, b *heddlev1.Runner) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetOnlyRun(), b.GetOnlyRun()))
	})
	return runners
}
