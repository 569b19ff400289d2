package supervise

import (
	"github.com/heddle-run/heddle/internal/base/fdconn"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// family is this process's supervisors. Its lock keeps a search for orphans
// from meeting one that is not yet listed.
var family = struct {
	sync.Mutex
	supervisors map[int]bool
}{supervisors: map[int]bool{}}

// process is a supervisor as its parent sees it.
type process struct {
	cmd  *exec.Cmd
	conn *fdconn.Conn
	// replies is closed when the supervisor has gone.
	replies chan reply
	born    uint64
	notice  string
}

// Kind is a supervisor whose process does more than a plain one's, and then calls Serve.
type Kind struct {
	// Argument tells that process what it is. See StartedAs.
	Argument string
	// Start starts cmd, to which it may add attributes and files.
	Start func(cmd *exec.Cmd) error
}

var plain = Kind{Argument: plainArgument, Start: (*exec.Cmd).Start}

func spawn(kind *Kind, noticeDir string) (*process, error) {
	program, err := OwnProgram()
	if err != nil {
		return nil, err
	}
	adoptOrphans()
	ours, theirs, err := fdconn.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &process{conn: ours, replies: make(chan reply, 1)}
	var notice *os.File
	if noticeDir != "" {
		if notice, err = createNotice(noticeDir); err != nil {
			p.conn.Close()
			return nil, err
		}
		defer notice.Close()
		p.notice = notice.Name()
	}
	p.cmd = &exec.Cmd{
		Path: program,
		Args: []string{filepath.Base(os.Args[0]), kind.Argument},
		// It mostly waits, and a second thread would spin on the tasks' cores. Under
		// the race detector it would also linger for a second when it leaves.
		Env:         []string{supervisorVariable + "=" + p.notice, "GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0"},
		Dir:         "/",
		ExtraFiles:  []*os.File{theirs, notice},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := p.register(kind); err != nil {
		p.conn.Close()
		removeNotice(p.notice)
		return nil, err
	}
	go p.receive()
	return p, nil
}

func (p *process) register(kind *Kind) error {
	family.Lock()
	defer family.Unlock()
	if err := kind.Start(p.cmd); err != nil {
		return err
	}
	family.supervisors[p.cmd.Process.Pid] = true
	p.born = startTime(p.cmd.Process.Pid)
	return nil
}

func (p *process) send(r request, files ...*os.File) error {
	// A suspended supervisor stops reading.
	if err := p.conn.SetWriteDeadline(time.Now().Add(killPatience)); err != nil {
		return err
	}
	err := p.conn.Send(r, files...)
	if err != nil {
		_ = p.cmd.Process.Kill() // Half a message has spoiled the connection.
	}
	return err
}

func (p *process) receive() {
	defer close(p.replies)
	for {
		var answer reply
		if p.conn.Receive(&answer) != nil {
			return
		}
		p.replies <- answer
	}
}

// end waits for a supervisor that is idle or dead, ends the orphans that it
// left to this process, and reports whether all are gone.
func (p *process) end(grace time.Duration) bool {
	p.conn.Close()
	for range p.replies {
	}
	impatience := time.AfterFunc(answerPatience, func() { _ = p.cmd.Process.Kill() })
	clean := p.cmd.Wait() == nil
	impatience.Stop()
	family.Lock()
	delete(family.supervisors, p.cmd.Process.Pid)
	family.Unlock()

	gone := clean || endTree(orphans{since: p.born}, grace)
	removeNotice(p.notice)
	return gone && hasSubreapers
}

// orphans are the trees that dead supervisors left to this process.
//
// They are told from children that os/exec is waiting for by their session: no
// descendant of a supervisor can enter ours. A child that the program itself put
// in a new session, after the supervisor started, would be mistaken for one.
type orphans struct{ since uint64 }

func (o orphans) members() (roots, all []entry) {
	family.Lock()
	defer family.Unlock()
	return o.find()
}

func (o orphans) find() (roots, all []entry) {
	self, session := os.Getpid(), ownSession()
	return descend(listProcesses(), func(e entry) bool {
		return hasSubreapers && e.parent == self && e.session != session && e.born >= o.since && !family.supervisors[e.pid]
	})
}

func (o orphans) gone(patience time.Duration) bool {
	family.Lock()
	roots, _ := o.find()
	none := reapRoots(roots, 0)
	family.Unlock()
	if !none {
		time.Sleep(patience)
	}
	return none
}
