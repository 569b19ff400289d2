package adapter

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/conversation"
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

// keptInTemp reads a transcript in the TempDir.
func (r Request) keptInTemp(name string, replied bool) Kept {
	if r.Conversation == nil {
		return Kept{Replied: replied}
	}
	root, err := os.OpenRoot(r.TempDir)
	if err != nil {
		return keptAs(nil, err, replied)
	}
	defer root.Close()
	transcript, err := readTranscript(root, name)
	return keptAs(transcript, err, replied)
}

var errTooLarge = errors.New(conversation.TooLarge)

func keptAs(transcript []byte, err error, replied bool) Kept {
	kept := Kept{Replied: replied, Transcript: conversation.WholeLines(transcript)}
	if errors.Is(err, errTooLarge) {
		kept.Lost = conversation.TooLarge
	} else if len(kept.Transcript) == 0 {
		kept.Lost = "the tool left no record of it"
	}
	return kept
}

// readTranscript trusts nothing, since the agent could write there. It follows no link out of
// root, and does not wait for a named pipe.
func readTranscript(root *os.Root, name string) ([]byte, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fs.ErrInvalid
	case info.Size() > conversation.MaxBytes:
		return nil, errTooLarge
	}
	return io.ReadAll(io.LimitReader(file, conversation.MaxBytes))
}
