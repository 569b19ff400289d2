package adapter

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// This file keeps a family's conversation. What travels is a plugin's record, and never the
// database, which is bound to its folder and into which kilo copies its keys.

// databaseDir lies in a launch's TempDir, and passes to the next launch of the attempt.
const databaseDir = ".heddle-database"

var isSessionID = lazy.Regexp(`^ses_\w+$`)

func (f family) forgets(r Request) string {
	if pure := f.prefix + "PURE"; r.value(pure) != "" {
		return pure + " turns off the plugin that keeps it"
	}
	return forgetsWith("--pure", "--session", "-s", "--continue", "-c", "--fork", "--attach")(r)
}

// conversation adds the flags for it, and returns the variable that names the database.
func (f family) conversation(r Request, args *commandLine) (_ *keeper, database []string, _ error) {
	if r.Conversation == nil {
		return &keeper{}, nil, nil
	}
	k, _, err := r.keepInTemp(transcriptFile, r.Conversation.Transcript)
	if err != nil {
		return nil, nil, err
	}
	k.tidy = func(transcript []byte) []byte { return readFamilySession(transcript).lines() }
	dir := filepath.Join(r.TempDir, databaseDir)
	database = []string{f.prefix + "DB=" + filepath.Join(dir, "session.db")}
	if r.Conversation.Transcript == nil {
		return k, database, os.Mkdir(dir, 0o700)
	}

	session := readFamilySession(r.Conversation.Transcript)
	if !isSessionID().MatchString(session.id) {
		return nil, nil, unknownSession(f.name)
	}
	args.add("--session", session.id)
	// With the last launch's database, a message does not have to wait for an import.
	if left := filepath.Join(r.Conversation.LeftIn, databaseDir); r.Conversation.LeftIn != "" {
		if info, err := os.Lstat(left); err == nil && info.IsDir() && os.Rename(left, dir) == nil {
			return k, database, nil
		}
	}
	export, err := r.layTranscript(databaseDir+"/export.json", session.export())
	k.before = []string{"import", export}
	return k, database, err
}

// familyLine is one of the plugin's. It has one of these.
type familyLine struct {
	Session json.RawMessage `json:"session,omitempty"`
	Message json.RawMessage `json:"message,omitempty"`
	Part    json.RawMessage `json:"part,omitempty"`
	Removed string          `json:"removed,omitempty"`
}

// familySession is what those lines come to.
type familySession struct {
	id string
	// latest has the last version of the session, and of each message and part, by id.
	latest map[string]json.RawMessage
	// children lists the session's messages, and each message's parts, in the order in which they came.
	children map[string][]string
}

func readFamilySession(transcript []byte) familySession {
	s := familySession{latest: map[string]json.RawMessage{}, children: map[string][]string{}}
	for text := range bytes.Lines(transcript) {
		var line familyLine
		_ = json.Unmarshal(text, &line) // One of another shape says nothing.
		delete(s.latest, line.Removed)
		value := slices.Concat(line.Session, line.Message, line.Part)
		var ids struct{ ID, SessionID, MessageID string }
		if json.Unmarshal(value, &ids) != nil || ids.ID == "" {
			continue
		}
		if line.Session != nil && s.id == "" {
			s.id = ids.ID
		}
		parent := ids.SessionID
		if line.Part != nil {
			parent = ids.MessageID
		}
		if !slices.Contains(s.children[parent], ids.ID) {
			s.children[parent] = append(s.children[parent], ids.ID)
		}
		s.latest[ids.ID] = value
	}
	return s
}

// familyMessage is one as the tools export it.
type familyMessage struct {
	Info  json.RawMessage   `json:"info"`
	Parts []json.RawMessage `json:"parts"`
}

func (s familySession) messages() []familyMessage {
	all := []familyMessage{}
	for _, id := range s.children[s.id] {
		m := familyMessage{Info: s.latest[id], Parts: []json.RawMessage{}}
		for _, part := range s.children[id] {
			if s.latest[part] != nil {
				m.Parts = append(m.Parts, s.latest[part])
			}
		}
		if m.Info != nil {
			all = append(all, m)
		}
	}
	return all
}

// lines returns a transcript with only the last version of each thing.
func (s familySession) lines() []byte {
	if s.latest[s.id] == nil {
		return nil
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	// All of this came as JSON.
	_ = encoder.Encode(familyLine{Session: s.latest[s.id]})
	for _, m := range s.messages() {
		_ = encoder.Encode(familyLine{Message: m.Info})
		for _, part := range m.Parts {
			_ = encoder.Encode(familyLine{Part: part})
		}
	}
	return out.Bytes()
}

// export returns what the tool's own `export` would print.
func (s familySession) export() []byte {
	text, _ := json.Marshal(map[string]any{"info": s.latest[s.id], "messages": s.messages()}) // It came as JSON.
	return text
}
