package schedule

import (
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhichProducerATaskGets(t *testing.T) {
	producer := func(name string, change func(*Producer), strengths ...string) Producer {
		p := Producer{
			Offer: roster.Offer{Producer: &heddlev1.Producer{Name: name, Cap: 1, Strengths: strengths}}, HasRoom: true,
		}
		change(&p)
		return p
	}
	idle := func(*Producer) {}
	busy := func(p *Producer) { p.Busy = 1 }
	full := func(p *Producer) { p.HasRoom = false }
	spent := func(p *Producer) { p.Cooling, p.OutOfQuota = "429", true }
	for _, tc := range []struct {
		name        string
		served      []Producer
		hasFallback bool
		want, wait  string
	}{
		{"the one that meets the floor", []Producer{producer("a", idle), producer("b", idle, "vision")}, false, "b", ""},
		{"below the floor, if that is at its cap", []Producer{producer("a", idle), producer("b", busy, "vision")}, false,
			"a", ""},
		{"none, if that only lacks a slot", []Producer{producer("a", idle), producer("b", full, "vision")}, false, "",
			""},
		{"none at its cap", []Producer{producer("a", busy)}, false, "", "a is at its cap of 1"},
		{"none that cools down", []Producer{producer("a", spent)}, false, "", "a cools down"},
		{"one out of quota, on the way to a fallback", []Producer{producer("a", spent)}, true, "a", ""},
	} {
		got, wait := ChooseProducer(roster.Wish{Floor: []string{"vision"}}, tc.hasFallback, tc.served)
		if got.GetName() != tc.want || !strings.Contains(wait, tc.wait) || (wait == "") != (tc.wait == "") {
			t.Errorf("%s: got %q, and the wait %q", tc.name, got.GetName(), wait)
		}
	}
}

func TestRetryTakesTheRunnerItFailedOnOnlyIfItMust(t *testing.T) {
	failedOn := func(name string) bool { return name == "failed" }
	for otherBusy, want := range map[int]string{1: "other", 2: "failed"} {
		loads := map[string]Load{"failed": {Slots: 2}, "other": {Busy: otherBusy, Slots: 2}}
		load := func(name string) Load { return loads[name] }
		if got, _ := ForRetry([]string{"failed", "other"}, load, func(string) bool { return true },
			failedOn); got != want {
			t.Errorf("with %d of the other's slots in use, it went to %q", otherBusy, got)
		}
	}
}

func TestQueueClockRunsOnlyWhileStranded(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	clock := QueueClock{}.Set(true, at(0)).Set(false, at(20)).Set(true, at(1000))
	if left := clock.Left(5*time.Second, 30*time.Second, at(1004)); left != 11*time.Second {
		t.Errorf("%v is left", left)
	}
}
