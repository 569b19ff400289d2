//go:build cluster && linux

package cluster

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The history of the claims is one file, to which tasks and observers append.
// A line's number is its time, so no clock is involved.
//
//	start TASK, end TASK   around the task's work
//	ask N, saw N TASK...   around a listing of the claims, through some node

const lanes = 4

// laneOf is the folder that a task claims, or -1.
func laneOf(task string) int {
	var phase, i int
	if _, err := fmt.Sscanf(task, "t%d-%d", &phase, &i); err != nil {
		return -1
	}
	return i % lanes
}

// observe lists the claims through one node's socket, again and again, until ctx ends.
func observe(ctx context.Context, t testing.TB, observers *sync.WaitGroup, node *rig.Host, history string) {
	file, err := os.OpenFile(history, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	rig.Check(t, err)
	conn, err := link.DialSocket(filepath.Join(node.State, "controller", "admin.sock"))
	rig.Check(t, err)
	observers.Go(func() {
		defer file.Close()
		defer conn.Close()
		for n, pace := 0, time.Tick(50*time.Millisecond); ctx.Err() == nil; n++ {
			<-pace
			fmt.Fprintf(file, "ask %s%d\n", node.Name, n)
			// Without a deadline, so that a frozen leader gets to answer when it thaws.
			if reply, err := heddlev1.NewFleetServiceClient(conn).ListClaims(ctx, &heddlev1.ListClaimsRequest{}); err == nil {
				var holders []string
				for _, claim := range reply.GetClaims() {
					holders = append(holders, claim.GetTask())
				}
				fmt.Fprintf(file, "saw %s%d %s\n", node.Name, n, strings.Join(holders, " "))
			}
		}
	})
}

type verb int

const (
	acquire verb = iota
	release
	look
)

// step is what happened to one lane. For look, task is the holder that was seen.
type step struct {
	verb verb
	task string
}

// oneHolder is a lock, whose state is its holder.
var oneHolder = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		switch s := input.(step); s.verb {
		case acquire:
			return state == "", s.task
		case release:
			return state == s.task, ""
		default:
			return state == s.task, state
		}
	},
}

// laneHistory knows of a claim only that it began before its task did and ended after.
// returned are the tasks of leases that were given back unstarted, once for each.
func laneHistory(history string, lane int, returned []string) (steps []porcupine.Operation) {
	add := func(v verb, task string, from, to int64) {
		steps = append(steps, porcupine.Operation{Input: step{v, task}, Call: from, Return: to})
	}
	asked, now := map[string]int64{}, int64(0)
	for line := range strings.Lines(history) {
		now++
		switch fields := strings.Fields(line); {
		case fields[0] == "ask":
			asked[fields[1]] = now
		case fields[0] == "saw":
			holders := slices.DeleteFunc(fields[2:], func(task string) bool { return laneOf(task) != lane })
			add(look, strings.Join(holders, "+"), asked[fields[1]], now)
		case laneOf(fields[1]) != lane:
		case fields[0] == "start":
			add(acquire, fields[1], 0, now)
			for _, task := range returned {
				if task == fields[1] {
					add(acquire, task, 0, now)
					add(release, task, 0, now)
				}
			}
		default:
			add(release, fields[1], now, math.MaxInt64)
		}
	}
	return steps
}

func checkClaims(t *testing.T, history string, journal []*heddlev1.Event) {
	t.Helper()
	var returned []string
	for _, event := range journal {
		if event.GetKind() == heddlev1.EventKind_EVENT_KIND_LEASE_RETURNED {
			returned = append(returned, event.GetTask())
		}
	}
	for lane := range lanes {
		steps := laneHistory(history, lane, returned)
		if !slices.ContainsFunc(steps, func(o porcupine.Operation) bool { s := o.Input.(step); return s.verb == look && s.task != "" }) {
			t.Errorf("nobody ever saw lane %d held", lane)
		}
		if result := porcupine.CheckOperationsTimeout(oneHolder, steps, rig.Patience); result != porcupine.Ok {
			t.Errorf("the %d steps of lane %d are %s:\n%s", len(steps), lane, result, history)
		}
	}
	t.Logf("%d listings of the claims, %d leases returned", strings.Count(history, "saw "), len(returned))
}

func TestTheCheckOfClaimsCanFail(t *testing.T) {
	for history, want := range map[string]bool{
		"start t0-0,ask a,end t0-0,start t0-4,saw a t0-0,end t0-4": true,
		"start t0-0,end t0-0,start t0-4,ask a,saw a t0-0,end t0-4": false,
		"start t0-0,start t0-4,end t0-0,end t0-4":                  false,
		"start t0-0,ask a,saw a,end t0-0":                          false,
	} {
		if got := porcupine.CheckOperations(oneHolder, laneHistory(strings.ReplaceAll(history, ",", "\n"), 0, nil)); got != want {
			t.Errorf("%s is linearizable: %v", history, got)
		}
	}
}
