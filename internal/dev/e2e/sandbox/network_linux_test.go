package sandbox

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// inOwnNetwork has the test's sockets and processes in a network namespace that has only a loopback.
func inOwnNetwork(t *testing.T, l *laptop) {
	runtime.LockOSThread() // The thread ends with the test.
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skipf("only root can make the test's network: %v", err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	rig.Check(t, err)
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	rig.Check(t, err)
	loopback.SetUint16(unix.IFF_UP)
	rig.Check(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))

	// serve PORT FILE answers with that file as it was at the start, and with how many have asked.
	perl := "exec " + rig.Program(t, "perl") + " -MIO::Socket::INET -e "
	l.putProgram("@site/laptop/bin/serve", perl+`'$text = $ARGV[1] ? do { open F, $ARGV[1] or die "no file\n"; <F> } : "";
		$text =~ /crash/ and die "crashed\n";
		$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 5, ReuseAddr => 1) or die "listen: $!\n";
		print STDERR "listening\n"; $SIG{PIPE} = "IGNORE";
		while ($c = $s->accept) { <$c> and print $c $text, ++$n, "\n"; close $c }' "$@"`)
	l.putProgram("@site/laptop/bin/ask", perl+`'$s = IO::Socket::INET->new("127.0.0.1:$ARGV[0]") or die "connect: $!\n";
		print $s "?\n"; print <$s>' "$@"`)
}

func TestEachAttemptHasItsOwnLoopback(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		inOwnNetwork(t, l)
		l.put("@outside/meet/none", "")
		run := l.run(1, `
tasks:
- id: side
  for_each: [good, broken]
  writes: "{{item}}.txt"
  sandbox: {write: "@outside/meet"}
  run: echo {{item}} > {{item}}.txt
  verify: |
    serve 8000 {{item}}.txt &
    until ask 8000; do sleep 0.01; done
    touch @outside/meet/{{item}}
    until test -e @outside/meet/good -a -e @outside/meet/broken; do sleep 0.01; done
    ask 8000 | grep good
`, "--slots", "2")
		same(t, "the good change", l.failure(run, "side.good"), "")
		rig.Mentions(t, "the broken one", l.failure(run, "side.broken"), "verify failed")
	})
}

func TestAServerOnTheHostsLoopbackNeedsItsPort(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		inOwnNetwork(t, l)
		database, err := net.Listen("tcp", "127.0.0.1:5432")
		rig.Check(t, err)
		defer database.Close()
		go func() {
			for conn, err := database.Accept(); err == nil; conn, err = database.Accept() {
				_, _ = fmt.Fscanln(conn, new(string))
				fmt.Fprintln(conn, "the host's")
				conn.Close()
			}
		}()
		run := l.run(1, `
tasks:
- {id: opened, run: ask 5432, sandbox: {ports: 5432}}
- {id: refused, needs: opened, run: ask 5432}
- {id: skips, gate: true, run: ask 5432 || echo skipped}
- {id: nothing-there, gate: true, run: ask 5433 || echo skipped}
- {id: own, gate: true, run: ask 5432, services: [{run: serve 5432, port: 5432}]}
`)
		same(t, "with the port", l.stdout(run, "opened"), "the host's\n")
		same(t, "reached", strings.Join(rig.OnlyAttempt(t, run, "opened").GetNetwork().GetReached(), " "), "localhost:5432")
		same(t, "refused", strings.Join(rig.OnlyAttempt(t, run, "refused").GetNetwork().GetRefused(), " "), "localhost:5432")
		rig.Mentions(t, "the reason", l.failure(run, "refused"), "`sandbox: {ports: [5432]}`")
		rig.Mentions(t, "a gate that skips", l.reservations(run, "skips"), "may have skipped tests", "5432")
		same(t, "the others", l.reservations(run, "nothing-there")+l.reservations(run, "own")+l.stdout(run, "own"), "[][]1\n")
	})
}

func TestServicesAreUpForTheWorkAndItsVerify(t *testing.T) {
	for _, mode := range []string{"on", "off"} {
		t.Run(mode, func(t *testing.T) {
			asEachUser(t, func(t *testing.T, l *laptop) {
				inOwnNetwork(t, l)
				l.addAgent("asker", "ask 5432 > answer.txt; echo Done.")
				l.Write("crash.txt", "crash\n")
				run := l.run(1, `
tasks:
- id: database
  writes: b.txt
  services:
  - {run: "sleep 0.2; serve 5432", port: 5432}
  - {run: "ask 5432; setsid serve 6379 &", port: 6379}
  run: ask 5432 > b.txt; ask 6379; sleep 600 &
  verify: test "$(ask 5432)" = 3
- id: agent
  writes: answer.txt
  services: [{run: serve 5432, port: 5432}]
  tool: asker
  prompt: Ask.
  verify: test "$(cat answer.txt) $(ask 5432)" = "1 2"
- id: server
  writes: a.txt
  services: [{run: serve 3000 a.txt, port: 3000}]
  run: ask 3000; echo second > a.txt
  verify: ask 3000 | grep second
- id: breaks
  writes: c.txt
  services: [{run: "cat a.txt; test ! -e c.txt; serve 3001", port: 3001}]
  run: touch c.txt
  verify: ask 3001
- {id: gate, gate: true, run: "true", services: [{run: serve 3002 crash.txt, port: 3002}]}
- {id: never, run: "true", timeout: 10s, services: [{run: "echo starting; sleep 600", port: 3003}]}
`, "--sandbox", mode)
				for _, id := range []string{"database", "agent", "server"} {
					same(t, id, l.failure(run, id), "")
				}
				rig.Mentions(t, "the logs", l.allLogs(run.GetId()), "5432 | listening\n", "6379 | 1\n", "start again for verify")
				rig.Mentions(t, "a change that breaks it", l.failure(run, "breaks"), "on the task's change, the service for port 3001", "test ! -e c.txt")
				rig.Mentions(t, "a gate's", fmt.Sprint(rig.OnlyAttempt(t, run, "gate")), "VERDICT_FAIL", "port 3002", "crashed")
				rig.Mentions(t, "one that never listens", l.failure(run, "never"), "timed out", "port 3003", "starting")
				l.site.Await("the services to be gone", func() bool { return !isServing(l) })
			})
		})
	}
}

func TestVerifyBesideAServiceSeesWhatAnAgentDidOutside(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		inOwnNetwork(t, l)
		l.put("@outside/file", "old\n")
		l.addAgent("editor", "sed -i s/old/new/ @outside/file; echo Done.")
		l.run(0, `
tasks:
- {id: a, tool: editor, prompt: Go., writes: "@outside/file", services: [{run: serve 3000, port: 3000}], verify: "grep new @outside/file"}
`)
	})
}

// isServing reports whether any process of the laptop's is a service.
func isServing(l *laptop) bool {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		command, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		variables, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if strings.Contains(string(command), "Listen => 5") && strings.Contains(string(variables), l.site.Dir) {
			return true
		}
	}
	return false
}

func TestAServiceCannotReachHeddlesOwnFile(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		inOwnNetwork(t, l)
		l.Install("readlink")
		l.run(0, `tasks: [{id: a, run: "true", services: [{port: 3000, run: "grep -a keeper /proc/$PPID/cmdline; ! readlink /proc/$PPID/exe; serve 3000"}]}]`)
	})
}
