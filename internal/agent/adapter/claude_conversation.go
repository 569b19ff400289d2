package adapter

import (
	"bytes"
	"github.com/google/uuid"
	"os"
	"path"
	"strings"
)

var claudeForgets = forgetsWith(
	"--no-session-persistence", "--session-id", "--resume", "-r", "--continue", "-c", "--fork-session")

// claudeLine is one of a transcript.
type claudeLine struct{ Type, SessionID string }

// claudeConversation adds the flags for it. Claude Code goes on with a transcript wherever that
// lies, but begins one only in its home.
func (r Request) claudeConversation(args *commandLine) (*keeper, error) {
	if r.Conversation == nil {
		args.supply("--no-session-persistence")
		return &keeper{}, nil
	}
	if r.Conversation.Transcript == nil {
		id := uuid.NewString()
		args.add("--session-id", id)
		take := func(root *os.Root) ([]byte, error) {
			name := findIn(root, "projects/*/"+id+".jsonl")
			transcript, err := readTranscript(root, name)
			if name != "" { // Without a sandbox, this is the user's own history.
				_ = root.RemoveAll(strings.TrimSuffix(name, ".jsonl"))
				_ = root.Remove(name)
				_ = root.Remove(path.Dir(name))
			}
			return transcript, err
		}
		return r.keepInHome(claudeFilesOf(r.value).dir, nil, take), nil
	}

	var id string
	var transcript []byte
	for line := range bytes.Lines(r.Conversation.Transcript) {
		read, _ := parse[claudeLine](line)
		if isUUID().MatchString(read.SessionID) {
			id = read.SessionID
		}
		// With this line, the result's totals would include the earlier launches.
		if read.Type != "cost-state" {
			transcript = append(transcript, line...)
		}
	}
	if id == "" {
		return nil, unknownSession("claude")
	}
	k, file, err := r.keepInTemp(conversationDir+"/"+id+".jsonl", transcript)
	args.add("--resume", file)
	return k, err
}
