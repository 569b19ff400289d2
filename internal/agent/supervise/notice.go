package supervise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// A notice is a file that a supervisor keeps locked while it lives, and removes
// once it has no descendants. One that is there and unlocked was left by a
// supervisor that could not finish.

func createNotice(noticeDir string) (*os.File, error) {
	noticeDir, err := filepath.Abs(noticeDir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(noticeDir, 0o700); err != nil {
		return nil, err
	}
	notice, err := os.CreateTemp(noticeDir, "")
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(notice.Fd()), syscall.LOCK_EX); err != nil {
		notice.Close()
		removeNotice(notice.Name())
		return nil, err
	}
	return notice, nil
}

func removeNotice(notice string) {
	if notice != "" {
		_ = os.Remove(notice) // If it stays, Await errs toward "not confirmed".
	}
}

// Await waits for the supervisors that an earlier process started with this
// NoticeDir, which end their trees when they lose their parent. It reports whether
// every one of them vouched that its tree is gone. It cannot speak for the time
// before the machine's last restart.
func Await(noticeDir string) bool {
	notices, err := os.ReadDir(noticeDir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	end := time.Now().Add(DefaultGrace + killPatience + answerPatience)
	vouched := true
	for _, notice := range notices {
		vouched = awaitNotice(filepath.Join(noticeDir, notice.Name()), end) && vouched
	}
	return vouched
}

func awaitNotice(path string, end time.Time) bool {
	if notice, err := os.Open(path); err == nil {
		defer notice.Close()
		for syscall.Flock(int(notice.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil && time.Now().Before(end) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// EndMarked ends the processes that were started with the variable marker
// (NAME=VALUE), and their descendants. It is the last resort when nobody
// supervises them, and proves nothing, since a process can drop a variable.
func EndMarked(marker string) { endTree(marked(marker), DefaultGrace) }

type marked string

func (m marked) members() (roots, all []entry) {
	self := os.Getpid()
	return descend(listProcesses(), func(e entry) bool { return e.pid != self && hasVariable(e.pid, string(m)) })
}

func (m marked) gone(patience time.Duration) bool {
	time.Sleep(patience)
	roots, _ := m.members()
	return len(roots) == 0
}
