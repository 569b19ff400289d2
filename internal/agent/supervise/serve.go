package supervise

import (
	"fmt"
	"github.com/heddle-run/heddle/internal/base/fdconn"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// A supervisor is known by both, so that neither a typed word nor an inherited
// variable makes one. The variable's value is its notice.
const (
	plainArgument      = "(supervisor)"
	supervisorVariable = "HEDDLE_SUPERVISOR"
)

// A supervisor's inherited files.
const (
	socketFD = 3 + iota
	noticeFD
	// FirstOwnFD is the first of those that a Kind adds.
	FirstOwnFD
)

// Init turns this process into a supervisor if it was started as one, and then
// never returns. Call it first in main, and in TestMain.
func Init() {
	switch {
	case StartedAs(plainArgument):
		Serve(nil)
	case isKeeper():
		keep()
	}
}

// StartedAs reports whether this process is a supervisor of the Kind with that argument.
func StartedAs(argument string) bool {
	_, marked := os.LookupEnv(supervisorVariable)
	return marked && len(os.Args) == 2 && os.Args[1] == argument
}

// Serve is the rest of a supervisor's life. With confine, every command needs an Entry.
func Serve(confine Confiner) {
	notice := os.Getenv(supervisorVariable)
	if notice != "" {
		syscall.CloseOnExec(noticeFD)
	}
	conn, err := fdconn.New(os.NewFile(socketFD, "runner"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "a supervisor is started by a runner:", err)
		os.Exit(2)
	}
	adoptOrphans()
	takeName(os.Args[0])
	s := &server{conn: conn, confine: confine, requests: make(chan delivery), signals: make(chan os.Signal, 1)}
	signal.Notify(s.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	go s.receive()
	s.serve()
	if len(s.keepers) > 0 {
		s.survivors = !endTree(children{}, DefaultGrace)
	}
	if s.survivors {
		os.Exit(1)
	}
	if hasSubreapers {
		removeNotice(notice)
	}
	os.Exit(0)
}

// server is the supervisor's own side.
type server struct {
	conn    *fdconn.Conn
	confine Confiner
	// requests is closed when the parent has gone.
	requests chan delivery
	signals  chan os.Signal
	// held is the Hold of the command that runs, if it has one.
	held []int
	// keepers are those of the commands in the background.
	keepers []entry
	// survivors says that a tree could not be ended.
	survivors bool
}

type delivery struct {
	request
	files []int
}

func (s *server) receive() {
	defer close(s.requests)
	for {
		var d delivery
		if s.conn.Receive(&d.request) != nil {
			return
		}
		if d.Start != nil {
			d.files = s.conn.TakeFiles()
		}
		s.requests <- d
	}
}

func (s *server) serve() {
	for {
		select {
		case <-s.signals:
			return
		case d, open := <-s.requests:
			if !open {
				return
			}
			var answer reply
			switch {
			case d.Start != nil:
				answer = s.run(d)
			case d.Background != 0:
				answer.Result.Confirmed = s.carryOut(d.Background, d.Grace)
				answer.Leaving = s.survivors
			default:
				continue
			}
			if s.conn.Send(answer) != nil || answer.Leaving {
				return
			}
		}
	}
}

func (s *server) run(d delivery) reply {
	pid, failure := s.start(d.Start, d.files)
	defer func() {
		closeAll(s.held)
		s.held = nil
	}()
	if failure != nil {
		return reply{Unstarted: failure}
	}
	if d.Start.InBackground {
		s.keepers = append(s.keepers, entry{pid: pid, born: startTime(pid)})
		return reply{Result: Result{Ending: Started, Confirmed: true}}
	}
	tree := &processTree{children: children{s.keepers}, leader: pid, ended: make(chan leaderEnd, 1), reaped: make(chan struct{})}
	go tree.reap()
	result, alone := s.watch(tree, d.Deadline, d.Start.Threads.Max)
	if !alone && (result.Ending == Exited || result.Ending == Signaled) {
		_, left := tree.members()
		result.LeftRunning = slices.ContainsFunc(left, func(e entry) bool { return !e.zombie })
	}
	grace := d.Start.Grace
	if result.Ending == Overgrown {
		grace = 0
	}
	s.survivors = !alone && !endTree(tree, grace)
	result.Confirmed = hasSubreapers && !s.survivors
	return reply{Result: result, Leaving: s.survivors || result.Ending == Abandoned}
}

// countInterval is the pause between two counts of a tree's threads. A low limit is looked at more
// often, or a loop of forks would use up its neighbours' share too before it was seen.
func countInterval(maxThreads int) time.Duration {
	const quickestFork = 50 * time.Microsecond
	return min(100*time.Millisecond, max(5*time.Millisecond, time.Duration(maxThreads)*quickestFork))
}

// ownThreads counts those of all the supervisor's descendants, the background included.
func ownThreads() (count int) {
	_, all := children{}.members()
	for _, e := range all {
		count += e.threads
	}
	return count
}

// watch waits for a reason to end the tree. alone says that it is gone already.
func (s *server) watch(tree *processTree, left time.Duration, maxThreads int) (result Result, alone bool) {
	var expiry, count <-chan time.Time
	if left != 0 {
		expiry = time.After(left)
	}
	if maxThreads > 0 {
		counting := time.NewTicker(countInterval(maxThreads))
		defer counting.Stop()
		count = counting.C
	}
	for {
		select {
		case <-count:
			if machineThreads() >= maxThreads && ownThreads() >= maxThreads {
				return Result{Ending: Overgrown}, false
			}
		case end := <-tree.ended:
			return resultOf(end.status), end.alone
		case <-expiry:
			return Result{Ending: Expired}, false
		case <-s.signals:
			return Result{Ending: Abandoned}, false
		case d, open := <-s.requests:
			if !open {
				return Result{Ending: Abandoned}, false
			}
			if d.Stop {
				return Result{Ending: Stopped}, false
			}
			if d.Deadline != 0 {
				expiry = time.After(d.Deadline)
			}
		}
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}
