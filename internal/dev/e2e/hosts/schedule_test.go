//go:build hosts

package hosts

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/network"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const (
	lostAfter = 3 * time.Second
	// faultTime is how long a schedule lasts.
	faultTime = 45 * time.Second
)

// span is the range of a fault's duration.
type span struct{ least, most time.Duration }

var (
	short = span{lostAfter / 10, lostAfter * 8 / 10}
	long  = span{lostAfter * 3 / 2, lostAfter * 2}
)

type fault struct {
	name       string
	lasts      span
	begin, end func()
}

// victim is a controller or a runner. Its process changes with each restart.
type victim struct {
	host    *rig.Host
	process func() *rig.Process
	restart func()
}

func (v victim) cut(n *network.Network, lasts span, directions ...network.Direction) fault {
	return fault{
		fmt.Sprintf("%s is %v", v.host.Name, directions), lasts,
		func() { n.Cut(v.host, directions...) }, func() { n.Heal(v.host, directions...) },
	}
}

func (v victim) freeze(lasts span) fault {
	return fault{
		v.host.Name + " is frozen", lasts,
		func() { v.process().Signal(syscall.SIGSTOP) }, func() { v.process().Signal(syscall.SIGCONT) },
	}
}

func (v victim) kill(lasts span) fault {
	return fault{v.host.Name + " is dead", lasts, func() { v.process().Signal(syscall.SIGKILL) }, v.restart}
}

// step begins or ends a fault.
type step struct {
	at   time.Duration
	name string
	do   func()
}

// schedule deals out every fault of every lane over faultTime. Those of one lane
// follow each other in a random order, and overlap those of the others freely.
func schedule(random *rand.Rand, lanes [][]fault) (steps []step) {
	for _, lane := range lanes {
		random.Shuffle(len(lane), func(i, j int) { lane[i], lane[j] = lane[j], lane[i] })
		durations, quiet := make([]time.Duration, len(lane)), faultTime
		for i, f := range lane {
			durations[i] = between(random, f.lasts)
			quiet -= durations[i]
		}
		var at time.Duration
		for i, f := range lane {
			share := quiet / time.Duration(len(lane)-i)
			pause := min(quiet, between(random, span{share / 2, share * 3 / 2}))
			at, quiet = at+pause, quiet-pause
			steps = append(steps, step{at, f.name, f.begin}, step{at + durations[i], f.name + " no longer", f.end})
			at += durations[i]
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps
}

func between(random *rand.Rand, s span) time.Duration {
	return s.least + time.Duration(random.Int64N(int64(s.most-s.least)))
}
