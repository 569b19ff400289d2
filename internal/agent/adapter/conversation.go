package adapter

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/agent/login"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what the adapters share in keeping a conversation. The rest is in the files that
// end in conversation.

// Conversation asks a launch to keep one. Its zero value is a new one.
type Conversation struct {
	// Transcript is the one to go on with.
	Transcript []byte
	// LeftIn is the TempDir of the launch that ended with it, if that was in this attempt.
	LeftIn string
}

// Kept is what a launch has left of its Conversation.
type Kept struct {
	// Replied says that the model has had a turn. Without one, the launch has added nothing.
	Replied bool
	// Transcript has whole lines of JSON, and is not masked. If it is empty, Lost says why.
	Transcript []byte
	Lost       string
}

// Forgets says why a tool whose Traits say that it Resumes would keep no conversation in this launch, or is empty.
func Forgets(tool string, r Request) string {
	if forgets := TraitsOf(tool).forgets; forgets != nil {
		return forgets(r)
	}
	return ""
}

// forgetsWith is for a tool that has flags which choose or drop the conversation.
func forgetsWith(flags ...string) func(Request) string {
	return func(r Request) string {
		for _, flag := range flags {
			if commandLine(r.Command).has(flag) {
				return "its launch_command has " + flag
			}
		}
		return ""
	}
}

// MayBeRefusal reports whether a launch that failed before its model's first turn might do better
// without its earlier conversation. A provider that is away, busy or unpaid would fail any.
func (t Trouble) MayBeRefusal() bool {
	elsewhere := t.call != nil && (t.call.cause() != otherCause || t.call.status >= http.StatusInternalServerError)
	return !elsewhere && !t.elsewhere && !t.Retrying && !t.Awaiting
}

const (
	// conversationDir lies in a launch's TempDir. Its dot keeps it from an agent's `rm -r $TMPDIR/*`.
	conversationDir = ".heddle-conversation"
	transcriptFile  = conversationDir + "/transcript.jsonl"
)

// layTranscript makes the conversationDir, with the transcript to go on with, if any, under a name.
// No process has had the TempDir yet.
func (r Request) layTranscript(name string, transcript []byte) (path string, _ error) {
	path = filepath.Join(r.TempDir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || len(transcript) == 0 {
		return path, err
	}
	return path, os.WriteFile(path, transcript, 0o600)
}

// keeper gets one launch's conversation to its tool and back. The zero value keeps none.
type keeper struct {
	// before and inHome are the Session's Import and InHome.
	before []string
	inHome func(login.Home) (after func(), _ error)
	// read returns the transcript, once the tool is gone. tidy, if set, shortens that.
	read func() ([]byte, error)
	tidy func([]byte) []byte
}

// keepInTemp is for a tool that can be told where its transcript is.
func (r Request) keepInTemp(name string, transcript []byte) (_ *keeper, path string, _ error) {
	path, err := r.layTranscript(name, transcript)
	return &keeper{read: func() ([]byte, error) {
		root, err := os.OpenRoot(r.TempDir)
		if err != nil {
			return nil, err
		}
		defer root.Close()
		return readTranscript(root, name)
	}}, path, err
}

// ErrNoHome is InHome's error for a launch that can go ahead only without a Conversation.
var ErrNoHome = errors.New("the sandbox has no place for it in the tool's folder")

// keepInHome is for one that has it in a folder of its own. put is nil for a new conversation.
func (r Request) keepInHome(dir string, put func(*os.Root) error, take func(*os.Root) ([]byte, error)) *keeper {
	var transcript []byte
	var unread error
	inHome := func(home login.Home) (func(), error) {
		root, err := home.Open(dir)
		if err != nil {
			return nil, ErrNoHome
		}
		if r.Level > heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE && login.IsHostsOwn(root, dir) {
			root.Close()
			return nil, ErrNoHome
		}
		if put != nil {
			if err := put(root); err != nil {
				root.Close()
				return nil, new(failedf("it cannot be put into %s: %v", dir, err))
			}
		}
		return func() {
			defer root.Close()
			transcript, unread = take(root)
		}, nil
	}
	return &keeper{inHome: inHome, read: func() ([]byte, error) { return transcript, unread }}
}

func (k *keeper) kept(replied bool) Kept {
	if k.read == nil || !replied {
		return Kept{Replied: replied}
	}
	transcript, err := k.read()
	transcript = conversation.WholeLines(transcript)
	if k.tidy != nil {
		transcript = k.tidy(transcript)
	}
	switch {
	case errors.Is(err, disk.ErrTooLarge):
		return Kept{Replied: true, Lost: conversation.TooLarge}
	case len(transcript) == 0:
		return Kept{Replied: true, Lost: "the tool left no record of it"}
	}
	return Kept{Replied: true, Transcript: transcript}
}

var isUUID = lazy.Regexp(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func unknownSession(tool string) error {
	return new(failedf("its record names no session of %s", tool))
}

// findIn returns the first name that matches a pattern, or "".
func findIn(root *os.Root, pattern string) string {
	names, _ := fs.Glob(root.FS(), pattern) // The pattern is well formed.
	return cmp.Or(names...)
}

// readTranscript follows no link out of root, since the agent could write there.
func readTranscript(root *os.Root, name string) ([]byte, error) {
	return disk.ReadPlain(root.OpenFile, name, conversation.MaxBytes)
}
