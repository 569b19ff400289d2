package meter

import (
	"bytes"
	"encoding/json"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// tokens is the usage object of every API. Their fields do not clash.
type tokens struct {
	// Chat completions.
	Prompt        int64        `json:"prompt_tokens"`
	Completion    int64        `json:"completion_tokens"`
	Total         int64        `json:"total_tokens"`
	PromptDetails cacheDetails `json:"prompt_tokens_details"`
	DeepSeekHits  int64        `json:"prompt_cache_hit_tokens"`
	KimiHits      int64        `json:"cached_tokens"`

	// Responses and Messages. Only the former's input includes what the cache had a part in.
	Input        int64        `json:"input_tokens"`
	Output       int64        `json:"output_tokens"`
	InputDetails cacheDetails `json:"input_tokens_details"`
	CacheRead    int64        `json:"cache_read_input_tokens"`
	CacheWrite   int64        `json:"cache_creation_input_tokens"`
	CacheWrites  struct {
		Long int64 `json:"ephemeral_1h_input_tokens"`
	} `json:"cache_creation"`

	// Gemini's own.
	PromptTokenCount, ToolUsePromptTokenCount, CachedContentTokenCount int64
	CandidatesTokenCount, ThoughtsTokenCount                           int64

	// OpenRouter's.
	Cost        any
	OwnKey      *bool `json:"is_byok"`
	CostDetails struct {
		Upstream float64 `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

type cacheDetails struct {
	Read  int64 `json:"cached_tokens"`
	Write int64 `json:"cache_write_tokens"`
}

// update takes the fields that a later count has, and reports whether it counted anything.
func (t *tokens) update(count json.RawMessage) bool {
	if !bytes.HasPrefix(count, []byte("{")) {
		return false
	}
	var alone tokens
	_ = json.Unmarshal(count, &alone) // A field of another type must not hide the others.
	if u := alone.usage(); u.GetInputTokens() == 0 && u.GetOutputTokens() == 0 {
		return false
	}
	before := *t
	_ = json.Unmarshal(count, t)
	// Some servers repeat the input as zero at a message's end.
	if alone.Input+alone.CacheRead+alone.CacheWrite == 0 {
		t.Input, t.CacheRead, t.CacheWrite = before.Input, before.CacheRead, before.CacheWrite
	}
	return true
}

func (t *tokens) usage() *heddlev1.Usage {
	u := &heddlev1.Usage{
		InputTokens:  max(t.Prompt, t.PromptTokenCount+t.ToolUsePromptTokenCount, 0),
		OutputTokens: max(t.Completion, t.Output, t.CandidatesTokenCount+t.ThoughtsTokenCount, 0),
		CachedTokens: max(t.PromptDetails.Read, t.InputDetails.Read, t.DeepSeekHits, t.KimiHits, t.CacheRead,
			t.CachedContentTokenCount, 0),
		CacheWriteTokens: max(t.PromptDetails.Write, t.InputDetails.Write, t.CacheWrite, 0),
	}
	if u.GetInputTokens() == 0 {
		u.InputTokens = max(t.Input+t.CacheRead+t.CacheWrite, 0)
	}
	// Google and xAI count reasoning only in the total.
	if t.Prompt > 0 {
		u.OutputTokens = max(u.GetOutputTokens(), t.Total-t.Prompt)
	}
	return u
}

func (t *tokens) longWrites() int64 { return max(t.CacheWrites.Long, 0) }

// cost returns the dollars that the provider states, or nil. With the user's own key for the
// model's maker, OpenRouter's cost is only its fee.
func (t *tokens) cost() *float64 {
	usd, stated := t.Cost.(float64)
	if !stated || usd < 0 {
		return nil
	}
	upstream := t.CostDetails.Upstream
	if t.OwnKey != nil && *t.OwnKey || t.OwnKey == nil && upstream > usd {
		if upstream <= 0 {
			return nil
		}
		usd += upstream
	}
	return &usd
}
