package adapter

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// claudeWorktrees is where Claude Code makes a git worktree for an agent that works in
// isolation. It leaves one there if that has changes, and brings none of them over.
const claudeWorktrees = ".claude/worktrees"

// claudeStateFiles are the rest of what it keeps in a project for its own use.
var claudeStateFiles = []string{
	".claude/agent-memory-local", ".claude/agent-registry.json", ".claude/assistant-daemon-state.json",
	".claude/checkpoints", ".claude/first-run", ".claude/mailbox", ".claude/routines/.state",
	".claude/scheduled_tasks.json", ".claude/scheduled_tasks.lock",
}

// claudeLitter is Claude Code's own files in a folder, as they were before it ran.
type claudeLitter struct {
	dir        string
	disposable bool
	before     []string
}

func surveyClaude(r Request) claudeLitter {
	l := claudeLitter{dir: r.Dir, disposable: r.Disposable}
	if root, err := os.OpenRoot(r.Dir); err == nil {
		defer root.Close()
		l.before = claudeOwnFiles(root)
	}
	return l
}

func claudeOwnFiles(root *os.Root) []string {
	var names []string
	for _, name := range claudeStateFiles {
		if _, err := root.Lstat(name); err == nil {
			names = append(names, name)
		}
	}
	worktrees, _ := fs.ReadDir(noWaitFS{root}, claudeWorktrees)
	for _, entry := range worktrees {
		names = append(names, path.Join(claudeWorktrees, entry.Name()))
	}
	return names
}

// clear removes what is new, and tells of the work that is lost with it. From the user's own
// folder nothing lands and nothing is removed: another session there may own what is new.
func (l claudeLitter) clear() (trouble Trouble, reservations []*heddlev1.Reservation) {
	root, err := os.OpenRoot(l.dir)
	if err != nil {
		return Trouble{}, nil
	}
	defer root.Close()
	for _, name := range claudeOwnFiles(root) {
		if slices.Contains(l.before, name) {
			continue
		}
		litter := []string{name}
		if id, isWorktree := strings.CutPrefix(name, claudeWorktrees+"/"); isWorktree {
			litter = append(litter, ".git/worktrees/"+id, ".git/refs/heads/worktree-"+id,
				".git/logs/refs/heads/worktree-"+id)
			switch work := compareWorktree(root, name); {
			case len(work.missing) == 0:
			case l.disposable && !work.taken:
				trouble = failedf("claude changed %s in a worktree of its own, and none of that reached the checkout; "+
					"the agent must bring such work over, or remove the worktree, before it answers", plain.Some(work.missing))
			default:
				reservations = append(reservations, &heddlev1.Reservation{
					Concern: fmt.Sprintf("claude left %s different in its worktree %s than in the checkout",
						plain.Some(work.missing), name),
					Suggestion: "check that the checkout has all of the work that was done there",
				})
			}
		}
		if l.disposable {
			for _, file := range litter {
				_ = root.RemoveAll(file) // What stays shows up among the task's changes.
			}
		}
	}
	return trouble, reservations
}

// worktreeWork compares what was changed in a worktree with the checkout. It goes by the
// files' times, because running git in a repository that an agent has prepared could run anything.
type worktreeWork struct {
	root     *os.Root
	worktree string
	made     time.Time
	// index is the checkout's, in which the name of each tracked file stands.
	index []byte

	// missing are the changed paths that are not the same in the checkout.
	missing []string
	// taken says that the checkout has changed in one of the same files.
	taken bool
}

func compareWorktree(root *os.Root, worktree string) *worktreeWork {
	w := &worktreeWork{root: root, worktree: worktree}
	w.index, _ = readSmall(root, ".git/index")
	// The second is written when the files are in place. The first, before them, has to do without it.
	for _, mark := range []string{worktree + "/.git", ".git/worktrees/" + path.Base(worktree) + "/CLAUDE_BASE"} {
		if info, err := root.Lstat(mark); err == nil {
			w.made = info.ModTime()
		}
	}
	_ = fs.WalkDir(noWaitFS{root}, worktree, func(file string, entry fs.DirEntry, err error) error {
		name := path.Clean("." + strings.TrimPrefix(file, worktree))
		switch {
		case err != nil, name == ".git", !w.changed(file):
		case entry.IsDir():
			w.findRemoved(name)
		default:
			w.compare(name)
		}
		return nil
	})
	return w
}

func (w *worktreeWork) changed(file string) bool {
	info, err := w.root.Lstat(file)
	return err == nil && info.ModTime().After(w.made)
}

func (w *worktreeWork) compare(name string) {
	w.taken = w.taken || w.changed(name)
	theirs, readable := readSmall(w.root, path.Join(w.worktree, name))
	ours, present := readSmall(w.root, name)
	if !readable || !present || !bytes.Equal(theirs, ours) {
		w.missing = append(w.missing, name)
	}
}

// findRemoved looks for tracked files of one folder that only the checkout still has.
func (w *worktreeWork) findRemoved(folder string) {
	entries, _ := fs.ReadDir(noWaitFS{w.root}, folder)
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if _, err := w.root.Lstat(path.Join(w.worktree, name)); err == nil || w.changed(name) {
			continue
		}
		end := "\x00"
		if entry.IsDir() {
			end = "/"
		}
		if tracked(w.index, name+end) {
			w.missing = append(w.missing, name)
		}
	}
}

// tracked reports whether the name of an entry of a git index starts with prefix.
func tracked(index []byte, prefix string) bool {
	for from := 2; from < len(index); from++ {
		i := bytes.Index(index[from:], []byte(prefix))
		if i < 0 {
			return false
		}
		from += i
		// Twelve bits of length come before a name, and a zero after it.
		length := int(index[from-2]&0x0f)<<8 | int(index[from-1])
		if length == bytes.IndexByte(index[from:], 0) {
			return true
		}
	}
	return false
}
