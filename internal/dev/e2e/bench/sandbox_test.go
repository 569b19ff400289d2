//go:build bench && linux

package bench

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// A task that leaves nothing in its sandbox hands that on to the next, and any other gets a new one.
func BenchmarkSandbox(b *testing.B) {
	const tasks = 200
	for _, c := range []struct{ name, script string }{
		{"leaves nothing", "true"},
		{"writes to its home", "echo > ~/.history"},
	} {
		b.Run(c.name, func(b *testing.B) {
			plan := planOf("none", tasks, c.script, chain)
			on, off := newFleet(b).running(plan), newFleet(b, "--sandbox", "off").running(plan)
			on()
			off()
			var added []time.Duration
			for b.Loop() {
				added = append(added, (on()-off())/tasks)
			}
			atMost("What the sandbox adds to a task that "+c.name, median(added).Seconds()*1000, 3, "ms")
		})
	}
}

func BenchmarkDownload(b *testing.B) {
	const size = 1 << 30
	server, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(b, err)
	defer server.Close()
	go func() {
		block := strings.Repeat("x", 1<<20)
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			for range size / len(block) {
				_, _ = io.WriteString(conn, block) // The task counts what arrives.
			}
			conn.Close()
		}
	}()
	f := newFleet(b)
	f.runner.Host.Install("wc")
	port := server.Addr().(*net.TCPAddr).Port
	script := fmt.Sprintf(`test $(bash -c "cat < /dev/tcp/127.0.0.1/%d" | wc -c) = %d`, port, size)
	download := f.running(planOf("none", 1, script, func(int, int) string { return fmt.Sprintf("sandbox: {ports: %d}", port) }))
	var times []time.Duration
	for b.Loop() {
		times = append(times, download())
	}
	atLeast("A download through the sandbox", size/1e6/median(times).Seconds(), 100, "MB/s")
}
