package adapter

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"
)

func codexForgets(r Request) string {
	for _, subcommand := range []string{"resume", "fork", "review"} {
		if slices.Contains(r.Command, subcommand) {
			return "its launch_command has " + subcommand
		}
	}
	return forgetsWith("--ephemeral")(r)
}

// codexLine is one of a transcript, which Codex calls a rollout.
type codexLine struct {
	Type    string
	Payload struct {
		Type string
		// Of the first line.
		ID        string
		Timestamp time.Time
		// Of a token_count.
		Info *struct {
			Total codexTokens `json:"total_token_usage"`
		}
	}
}

// codexConversation adds the last arguments, and tells t what earlier launches have used. Codex
// keeps a transcript only in its home.
func (r Request) codexConversation(args *commandLine, t *codexTranscript) (*keeper, error) {
	if r.Conversation == nil {
		return &keeper{}, nil
	}
	take := func(root *os.Root) ([]byte, error) { return takeRollout(root, t.thread) }
	transcript := r.Conversation.Transcript
	if transcript == nil {
		return r.keepInHome(codexHome(r.value), nil, take), nil
	}
	var began time.Time
	for line := range bytes.Lines(transcript) {
		switch read, _ := parse[codexLine](line); {
		case read.Type == "session_meta" && t.thread == "":
			t.thread = read.Payload.ID
			began = read.Payload.Timestamp
		case read.Payload.Type == "token_count" && read.Payload.Info != nil:
			t.earlier = read.Payload.Info.Total
		}
	}
	if !isUUID().MatchString(t.thread) {
		return nil, unknownSession("codex")
	}
	if !args.has("-C", "--cd") { // It would go back to the folder of its last launch.
		args.add("--cd", r.inside(r.Dir))
	}
	args.add("resume", t.thread, "-")
	name := began.Local().Format("sessions/2006/01/02/rollout-2006-01-02T15-04-05-") + t.thread + ".jsonl"
	put := func(root *os.Root) error {
		if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		// Without a sandbox, another attempt may be going on with the same thread.
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(transcript)
		return errors.Join(err, file.Close())
	}
	return r.keepInHome(codexHome(r.value), put, take), nil
}

// takeRollout also removes those of the thread's sub-agents. Without a sandbox, they all lie in the user's own history.
func takeRollout(root *os.Root, thread string) ([]byte, error) {
	if !isUUID().MatchString(thread) {
		return nil, fs.ErrNotExist
	}
	name := findIn(root, "sessions/*/*/*/rollout-*-"+thread+".jsonl")
	transcript, err := readTranscript(root, name)
	_ = root.Remove(name)
	for _, day := range []string{path.Dir(name), time.Now().Format("sessions/2006/01/02")} {
		others, _ := fs.Glob(root.FS(), day+"/rollout-*.jsonl")
		for _, other := range others {
			if bytes.Contains(startOf(root, other), []byte(`"session_id":"`+thread+`"`)) {
				_ = root.Remove(other)
			}
		}
	}
	return transcript, err
}

// startOf returns as much of a rollout as holds its ids.
func startOf(root *os.Root, name string) []byte {
	file, err := noWaitFS{root}.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 512))
	return start
}
