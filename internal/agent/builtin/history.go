package builtin

import (
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/builtin/internal/toolbox"
	"github.com/heddle-run/heddle/internal/agent/chat"
)

const (
	// DefaultContextTokens is the window that a model is taken to have until its server says otherwise.
	DefaultContextTokens = 128_000
	// bytesPerToken is what code comes to, and errs toward too many tokens for prose.
	bytesPerToken = 3
	// No text packs tighter than maxBytesPerToken, so more than that surely does not fit.
	maxBytesPerToken = 6

	minResult, maxResult = 1 << 10, 32 << 10
	// Nothing is gained by eliding less than worthEliding bytes.
	worthEliding = 200

	elidedResult = "[removed to save context; call again if you need it]"
)

// history is the conversation, and keeps it within the model's window. It shortens
// messages, or removes a turn together with its results, so every call keeps its result.
type history struct {
	entries []*entry
	// window is in tokens, and fixed is the bytes that the tools' descriptions take.
	window, fixed int
	// lastRead is the server's count of the last request, or zero once an entry has changed.
	lastRead int64
}

type entry struct {
	chat.Message
	// skill names the one that this result holds a part of.
	skill string
	// body says that the part is the skill's instructions, which are elided last.
	body bool
}

func (h *history) add(m chat.Message) *entry {
	e := &entry{Message: m}
	h.entries = append(h.entries, e)
	return e
}

func (h *history) messages() []chat.Message {
	messages := make([]chat.Message, len(h.entries))
	for i, e := range h.entries {
		messages[i] = e.Message
	}
	return messages
}

func (h *history) size() int {
	size := h.fixed
	for _, e := range h.entries {
		size += e.Size()
	}
	return size
}

func (h *history) capacity() int { return h.window * bytesPerToken }

// room is the size of the largest tool result.
func (h *history) room() int { return min(max(h.capacity()/6, minResult), maxResult) }

// read notes the server's count of the conversation's tokens.
func (h *history) read(tokens int64) reading {
	r := reading{bytes: h.fixed, tokens: tokens}
	for _, e := range h.entries {
		r.bytes += e.SizeSaid()
	}
	// Before a user's message, a server may drop the model's earlier reasoning.
	if h.entries[len(h.entries)-1].Role == chat.ToolResult {
		r.grown = h.lastRead
	}
	h.lastRead = tokens
	return r
}

// changed notes that an entry is no longer as it was sent. Reasoning that was signed
// after it would be refused from now on.
func (h *history) changed(i int) {
	h.lastRead = 0
	for _, e := range h.entries[i:] {
		e.Unbind()
	}
}

func (h *history) drop(skill string) {
	for i, e := range h.entries {
		if e.skill == skill && skill != "" {
			e.Content, e.body, e.skill = "[the skill was dropped]", false, ""
			h.changed(i)
		}
	}
}

// fit shortens a conversation that nears the window, and returns the bytes freed.
// It frees much at once and then nothing for a while, because each change to an
// early message voids the server's prompt cache. What the user said is never touched.
func (h *history) fit() (freed int) {
	start, high, low := h.size(), h.capacity()*4/5, h.capacity()/3
	if start <= high {
		return 0
	}
	latest := len(h.entries)
	for latest > 0 && h.entries[latest-1].Role == chat.ToolResult {
		latest--
	}
	size, first := start, len(h.entries)
	shorten := func(entries []*entry, target int, how func(*entry)) {
		for _, e := range entries {
			if before := e.Size(); size > target && before > worthEliding {
				how(e)
				if e.Size() != before {
					size += e.Size() - before
					first = min(first, slices.Index(h.entries, e))
				}
			}
		}
	}
	old, fresh := h.entries[:max(latest-1, 0)], slices.Clone(h.entries[latest:])
	shorten(old, low, (*entry).elideResult)
	shorten(old, low, (*entry).elideWork)
	// What is left of many steps can fill a small window, and leave room for only a few more.
	if size > h.capacity()/2 {
		first = min(first, h.forget(len(old), size-low))
		size = h.size()
	}
	// The model cannot work without what follows, so that goes only when it must.
	shorten(fresh, h.capacity(), func(e *entry) { e.cutResult(h.room()) })
	shorten(h.entries, h.capacity(), (*entry).elideWork)
	shorten(fresh, h.capacity(), func(e *entry) { e.cutResult(minResult / 2) })
	shorten(h.entries, h.capacity(), (*entry).elideSkill)
	if first < len(h.entries) {
		h.changed(first)
	}
	return start - h.size()
}

// forget removes the oldest turns that made calls, with their results, until it has freed
// enough bytes. It looks at the first n entries, and returns where the first turn was.
func (h *history) forget(n, enough int) (first int) {
	first = len(h.entries)
	var kept []*entry
	for i := 0; i < len(h.entries); {
		step := h.entries[i:min(i+1+len(h.entries[i].Calls), len(h.entries))]
		i += len(step)
		holdsSkill := slices.ContainsFunc(step, func(e *entry) bool { return e.body })
		if len(step) == 1 || holdsSkill || i > n || enough <= 0 {
			kept = append(kept, step...)
			continue
		}
		first = min(first, len(kept))
		for _, e := range step {
			enough -= e.Size()
		}
	}
	h.entries = kept
	return first
}

// takeBack removes an entry and all after it.
func (h *history) takeBack(e *entry) { h.entries = h.entries[:slices.Index(h.entries, e)] }

func (e *entry) elideResult() {
	if e.Role == chat.ToolResult && !e.body {
		e.Content = elidedResult
	}
}

// elideWork shortens a turn that made calls. Answers stay, since the user may refer to them.
func (e *entry) elideWork() {
	if len(e.Calls) == 0 {
		return
	}
	e.Rewrite()
	e.Content = toolbox.Cut(e.Content, worthEliding)
	// Servers that want the reasoning back are content with some.
	e.Reasoning.Content = toolbox.Cut(e.Reasoning.Content, worthEliding)
	e.Reasoning.Text = toolbox.Cut(e.Reasoning.Text, worthEliding)
	for i, call := range e.Calls {
		if len(call.Arguments) > worthEliding {
			e.Calls[i].Arguments = `{"note":"the arguments were removed to save context"}`
		}
	}
}

func (e *entry) cutResult(limit int) {
	if !e.body && len(e.Content) > limit+worthEliding {
		e.Content = toolbox.Cut(e.Content, limit) + "\n[cut to fit the context; ask for less at a time]"
	}
}

func (e *entry) elideSkill() {
	if e.body {
		e.Content, e.body = "[the skill was removed: the context has no room for it]", false
	}
}

// overflowed learns that the server refused the conversation as too long, and
// reports whether it could be shortened. told is the server's window, or zero.
func (h *history) overflowed(told int) bool {
	before, tokens := h.window, h.size()/bytesPerToken
	h.window = min(h.window, tokens*3/4)
	if told > 0 && told < tokens {
		h.window = min(before, told)
	}
	if h.fit() > 0 {
		return true
	}
	h.window = before
	return false
}

// check refuses what cannot fit, since some servers would silently drop the start of it.
func (h *history) check() error {
	if size := h.size(); size/maxBytesPerToken > h.window {
		return fmt.Errorf("the task and the conversation (%d bytes) do not fit the model's context of %d tokens",
			size, h.window)
	}
	return nil
}
