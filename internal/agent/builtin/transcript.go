package builtin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/base/digest"
)

// This file keeps the conversation in Config.Transcript, for another process to go on with.

// TranscriptVersion changes when an earlier release would misread a transcript.
const TranscriptVersion = "1"

const interruptedResult = "[the call was interrupted, and may or may not have taken effect]"

// transcriptHead is a transcript's first line. Each further one is a transcriptEntry.
type transcriptHead struct {
	// Instructions are the latest that the model was given, and Tools is a digest of those on offer.
	Instructions, Tools string
	// Entries is a digest of the further lines, by which it shows if a secret or a path was replaced in them.
	Entries  string
	CacheKey string `json:",omitempty"`
}

type transcriptEntry struct {
	chat.Stored
	Skill string `json:",omitempty"`
	Body  bool   `json:",omitempty"`
}

func (a *Agent) transcriptHead() transcriptHead {
	offer, _ := json.Marshal(a.offer) // The schemas are Heddle's own.
	return transcriptHead{Instructions: systemPrompt(a.config), Tools: digest.Of(offer).String(), CacheKey: a.client.CacheKey()}
}

// save replaces the file in one step, so a process that is killed leaves a whole one.
func (a *Agent) save() {
	path := a.config.Transcript
	if path == "" {
		return
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	var err error
	for _, e := range a.history.entries {
		err = errors.Join(err, encoder.Encode(transcriptEntry{e.Store(), e.skill, e.body}))
	}
	head := a.transcriptHead()
	head.Entries = digest.Of(text.Bytes()).String()
	first, _ := json.Marshal(head) // It has only strings.
	if err == nil {
		err = os.WriteFile(path+".new", slices.Concat(first, []byte("\n"), text.Bytes()), 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		// An older one would lack edits that the folder has.
		_ = os.Remove(path)
		a.config.Transcript = ""
		a.emit(Event{Type: Notice, Text: fmt.Sprintf("the conversation cannot be kept: %v", err)})
	}
}

// load takes up the conversation in the file, if there is one. It returns what the model must
// be told before anything else.
func (a *Agent) load() (preface string, _ error) {
	text, err := os.ReadFile(a.config.Transcript)
	if a.config.Transcript == "" || errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("read the earlier conversation: %w", err)
	}
	var head transcriptHead
	decoder := json.NewDecoder(bytes.NewReader(text))
	err = decoder.Decode(&head)
	var entries []*entry
	for err == nil && decoder.More() {
		var e transcriptEntry
		err = decoder.Decode(&e)
		entries = append(entries, &entry{Message: e.Message(), skill: e.Skill, body: e.Body})
	}
	if err != nil || len(entries) < 2 || entries[0].Role != chat.System {
		return "", errors.New("the earlier conversation is damaged")
	}
	a.history.entries = entries
	a.client.UseCacheKey(head.CacheKey)
	a.closeTurn()
	now := a.transcriptHead()
	_, rest, _ := bytes.Cut(text, []byte("\n"))
	if head.Tools != now.Tools || head.Entries != digest.Of(rest).String() {
		a.history.changed(0)
	}
	// To replace the first message would void the provider's cache, and the signed reasoning.
	if head.Instructions != now.Instructions {
		preface = "These now replace your first instructions:\n" + now.Instructions + "\n\n"
	}
	return preface, nil
}

// closeTurn ends one that was cut short. Strict servers want each call to have its result, and
// the model to speak between that and the user.
func (a *Agent) closeTurn() {
	h := &a.history
	last := len(h.entries) - 1
	for last > 0 && h.entries[last].Role == chat.ToolResult {
		last--
	}
	calls, answered := h.entries[last].Calls, len(h.entries)-1-last
	for i := answered; i < len(calls); i++ {
		_, _, _ = a.understand(&calls[i]) // Only to mend it.
		h.add(chat.Message{Role: chat.ToolResult, CallID: calls[i].ID, Content: interruptedResult})
	}
	if h.entries[len(h.entries)-1].Role != chat.Assistant {
		h.add(chat.Message{Role: chat.Assistant, Content: "(interrupted)"})
	}
}
