//go:build bench && linux

package bench

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const roundTrip = 50 * time.Millisecond

// delay copies from one end to the other, each piece half a round trip late.
func delay(to, from net.Conn) {
	type piece struct {
		due  time.Time
		data []byte
	}
	underWay := make(chan piece, 1024)
	go func() {
		defer close(underWay)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			underWay <- piece{time.Now().Add(roundTrip / 2), bytes.Clone(buffer[:n])}
		}
	}()
	defer to.Close()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // The other direction sees a failure, and closes from.
	}
}

func BenchmarkDistantRunner(b *testing.B) {
	far, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(b, err)
	defer far.Close()
	// The controller's log names only the address that it advertises, so its own is chosen here.
	near, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(b, err)
	near.Close()
	f := withoutRunner(b, "--listen", near.Addr().String(), "--advertise", far.Addr().String())
	// The user works beside the controller, so that only the runner is distant.
	f.user = f.controller.Host
	go func() {
		for {
			runner, err := far.Accept()
			if err != nil {
				return
			}
			if controller, err := net.Dial("tcp", near.Addr().String()); err == nil {
				go delay(runner, controller)
				go delay(controller, runner)
			}
		}
	}()
	f.controller.Join(f.Host("runner"), f.controller.Token("runner"))
	const steps = 40
	for _, c := range []struct{ row, mode, script string }{
		{"A step of a chain over a 50 ms link", "none", "echo hello"},
		{"The same, each step changing a file", "snapshot", "echo $HEDDLE_TASK >> file"},
	} {
		b.Run(c.mode, func(b *testing.B) {
			run := f.running(planOf(c.mode, steps, c.script, func(i, of int) string {
				if c.mode == "snapshot" {
					return "writes: file, " + chain(i, of)
				}
				return chain(i, of)
			}))
			var times []time.Duration
			for b.Loop() {
				times = append(times, run())
			}
			// The step's own work counts too, so this is never quite one.
			atMost(c.row, float64(median(times))/steps/float64(roundTrip), 1.5, "round trips")
		})
	}
}
