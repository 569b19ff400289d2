package ledger

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/repo"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds how a runner that was started on demand leaves the fleet's lists.

const (
	// onDemandMemory is how long one that went without a word is waited for.
	onDemandMemory = 24 * time.Hour
	// A runner's name has no slash, so this starts the key of no runner.
	vacancyPrefix = "left/"
)

// Leave removes a runner and its membership, at its own wish.
func (l *Ledger) Leave(now time.Time, member string) {
	if l.Members.byID[member] == nil {
		return
	}
	name := l.Members.byID[member].GetName()
	l.History.Record(now, Caller{ID: member, Name: name}, heddlev1.ActKind_ACT_KIND_RUNNER_LEFT, name)
	l.Members.remove(member)
	if host := l.Fleet.byKey[name]; host != nil && host.record.GetMember() == member {
		l.Fleet.noteVacancy(now, host)
		l.expel(host, now, fmt.Sprintf("runner %s has left", name))
	}
}

// awaitLeaving gives up on a machine that was taken away before it could say so.
func (l *Ledger) awaitLeaving(host *runner, lastHeard time.Time) {
	if !host.record.GetHello().GetOnDemand() {
		return
	}
	absence := host.absences
	l.timers.add(lastHeard.Add(max(onDemandMemory, l.lostAfter)), func(now time.Time) {
		if host.absences == absence && l.Fleet.byKey[host.record.GetKey()] == host {
			l.Leave(now, host.record.GetMember())
		}
	})
}

// noteVacancy keeps the grants of a runner that leaves. A run on such a repository is then taken
// while no machine is up, and its waiting is what has the next one started.
func (f *Fleet) noteVacancy(now time.Time, host *runner) {
	repos := host.record.GetHello().GetRepos()
	if len(repos) == 0 {
		return
	}
	key := vacancyPrefix + digest.Of([]byte(strings.Join(repos, "\n"))).String()
	f.vacancies[key] = &record.Runner{Key: key, Hello: &heddlev1.Hello{Repos: repos}, LastContact: timestamppb.New(now)}
	f.out.put(record.Table_TABLE_RUNNERS, []byte(key), f.vacancies[key])
}

// expects reports whether runners that start on demand were granted a repository.
func (f *Fleet) expects(url string) bool {
	for _, vacancy := range f.vacancies {
		if repo.Granted(vacancy.GetHello().GetRepos(), url) {
			return true
		}
	}
	return false
}
