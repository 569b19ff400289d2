package acp

import (
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

// call is what is known of one use of an agent's tool.
type call struct {
	kind          sdk.ToolKind
	status        sdk.ToolCallStatus
	title, output string
	inputBytes    int64
	shown, ended  bool
}

// apply takes the fields that a change has set.
func (c *call) apply(change sdk.ToolCallUpdate) {
	// A request for a permission may have no kind of its own, such as that to read outside the folder.
	if kind, set := change.Kind.Value(); set && kind != "" && (kind != sdk.ToolKindOther || c.kind == "") {
		c.kind = kind
	}
	if status, set := change.Status.Value(); set {
		c.status = status
	}
	if title, set := change.Title.Value(); set {
		c.title = title
	}
	if input, set := change.RawInput.Value(); set {
		c.inputBytes = int64(len(input))
	}
	if contents, set := change.Content.Value(); set {
		var texts []string
		for _, content := range contents {
			if content.Content != nil {
				texts = append(texts, textOf(content.Content.Content))
			}
		}
		c.output = lastLines(strings.Join(texts, "\n"))
	}
}

// word returns the call's kind, as one of the protocol's own words.
func (c *call) word() string {
	known := []sdk.ToolKind{
		sdk.ToolKindRead, sdk.ToolKindEdit, sdk.ToolKindDelete, sdk.ToolKindMove, sdk.ToolKindSearch,
		sdk.ToolKindExecute, sdk.ToolKindThink, sdk.ToolKindFetch, sdk.ToolKindSwitchMode,
	}
	if slices.Contains(known, c.kind) {
		return string(c.kind)
	}
	return "call"
}

// The protocol tells of a call in three types, which have the same fields.

func asChange(c *sdk.SessionUpdateToolCall) sdk.ToolCallUpdate {
	return sdk.ToolCallUpdate{
		ToolCallId: c.ToolCallId, Kind: sdk.PatchSet(c.Kind), Status: sdk.PatchSet(c.Status),
		Title: sdk.PatchSet(c.Title), RawInput: sdk.PatchSet(c.RawInput), Content: sdk.PatchSet(c.Content),
	}
}

func changeIn(u *sdk.SessionToolCallUpdate) sdk.ToolCallUpdate {
	return sdk.ToolCallUpdate{
		ToolCallId: u.ToolCallId, Kind: u.Kind, Status: u.Status, Title: u.Title, RawInput: u.RawInput, Content: u.Content,
	}
}

// calls are those of a turn. One that has ended is remembered, so that a late update starts no other.
type calls struct {
	byID map[sdk.ToolCallId]*call
	// open has those that have not ended, oldest first.
	open []*call
}

func (cs *calls) find(id sdk.ToolCallId) *call { return cs.byID[id] }

func (cs *calls) add(id sdk.ToolCallId) *call {
	if cs.byID == nil {
		cs.byID = map[sdk.ToolCallId]*call{}
	}
	c := &call{}
	cs.byID[id] = c
	cs.open = append(cs.open, c)
	return c
}

func (cs *calls) close(c *call) {
	*c = call{ended: true}
	cs.open = slices.DeleteFunc(cs.open, func(other *call) bool { return other == c })
}

// forgetEnded frees an id for a new call. Some models use the same one each time.
func (cs *calls) forgetEnded(id sdk.ToolCallId) {
	if c := cs.byID[id]; c != nil && c.ended {
		delete(cs.byID, id)
	}
}
