package builtin

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

const (
	// minBytesPerToken is what the densest ordinary text comes to.
	minBytesPerToken = 2
	// leastWindow is the smallest that a server has by default.
	leastWindow = 2048

	anyWindowSetting = "the server's window (OLLAMA_CONTEXT_LENGTH for Ollama)"
)

// window is the model's context in tokens. What a server really has outranks a larger claim.
func (c Config) window() int {
	stated := max(c.ContextTokens, 0)
	if served := c.Served.Tokens; served > 0 {
		return min(served, cmp.Or(stated, served))
	}
	return cmp.Or(stated, DefaultContextTokens)
}

// contextAdvice is for a task that does not fit.
func (c Config) contextAdvice() string {
	if c.Served.Setting != "" {
		return "raise " + c.Served.Setting + ", or split the task"
	}
	return "split the task, or choose a model with a longer context"
}

// reading is how much was sent in one request, and how much of it the server has read.
type reading struct {
	bytes  int
	tokens int64
	// grown is the tokens of the request before, if this one only adds calls and results to it.
	grown int64
}

// cut reports whether the server has dropped a part of the prompt. Ollama and LM Studio
// do so without a word, and only their count of its tokens shows it.
func (r reading) cut(served chat.Window) bool {
	if r.tokens == 0 {
		return false
	}
	tooFew := r.tokens*maxBytesPerToken < int64(r.bytes)
	switch {
	case served.Tokens > 0:
		mayOverflow := r.bytes > served.Tokens*minBytesPerToken
		return r.tokens >= int64(served.Tokens-1) || mayOverflow && (tooFew || r.tokens <= r.grown)
	case served.Setting != "":
		return r.bytes > leastWindow*maxBytesPerToken && (tooFew || r.tokens <= r.grown)
	}
	// Any other server is doubted only if it has read exactly a usual window.
	return tooFew && r.tokens >= leastWindow && bits.OnesCount64(uint64(r.tokens)) == 1
}

// checkReading fails a turn for which the model has not seen the whole conversation.
func (a *Agent) checkReading(turn chat.Completion) error {
	if turn.Usage == nil {
		return nil
	}
	r := a.history.read(turn.Usage.Input)
	if !r.cut(a.config.Served) {
		return nil
	}
	return fmt.Errorf("the server cut the prompt: the model read only %d tokens of %d bytes; raise %s",
		r.tokens, r.bytes, cmp.Or(a.config.Served.Setting, anyWindowSetting))
}
