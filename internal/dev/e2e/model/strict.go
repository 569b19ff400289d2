package model

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// This file has what each Service refuses in a request's body.

const (
	// thought is all that a Service's model ever thinks, and thoughtTokens what that is billed as.
	thought       = "I weigh it <first>."
	thoughtTokens = 20

	maxCacheMarks = 4
	// claudeMaxOutput is lower than that of today's models, so that a client must learn it.
	claudeMaxOutput = 16_384
)

// admit holds a request to the service's rules. It returns a refusal, or a reply without a status.
func (s *Server) admit(call *http.Request, r *Request, body []byte) Reply {
	v, p := s.service, readPrompt(body)
	r.prompt = p
	refusal := v.checkHeaders(call)
	chat := strings.HasSuffix(call.URL.Path, "/chat/completions")
	err := cmp.Or(p.checkPairs(), v.checkBody(p, chat))
	switch {
	case refusal.status != 0:
	case strings.TrimPrefix(r.Model, "models/") != v.Model:
		refusal = Refuse(http.StatusNotFound, fmt.Sprintf("The model %s does not exist", r.Model))
	case err != nil:
		refusal = Refuse(http.StatusBadRequest, err.Error())
	case p.whole().tokens > v.Window && !v.is(Ollama):
		refusal = v.overflow(p.whole().tokens)
	}
	if refusal.status != 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refusals = append(s.refusals, refusal.text)
	}
	for _, b := range p.blocks {
		if b.kind == reasoningBlock {
			r.Reasoning++
		}
	}
	return refusal
}

// count returns what a turn is billed as.
func (s *Server) count(r Request, reply Reply, p protocol) *Usage {
	rules := s.service.caching
	if s.service.is(Anthropic) && p.path != "/messages" {
		rules = caching{} // Its layer for OpenAI's clients caches nothing.
	}
	s.loaded.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	u := rules.use(r.prompt, s.cached)
	u.Input = min(u.Input, s.service.Window)
	u.Reasoning = thoughtTokens
	u.Output = thoughtTokens + 1 + int64(len(reply.text)+len(reply.path))/4
	return &u
}

func (v *Service) checkBody(p *prompt, chat bool) error {
	switch {
	case v.is(Anthropic) && !chat:
		return cmp.Or(p.checkMessages(), p.checkClaude())
	case v.is(OpenRouter):
		return p.checkClaude()
	case v.is(OpenAI) && p.body["max_tokens"] != nil:
		return refusedf("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
	case v.is(OpenAI) && chat && p.body["tools"] != nil:
		return refusedf("Function tools with reasoning_effort are not supported for %s in /v1/chat/completions. "+
			"To use function tools, use /v1/responses or set reasoning_effort to 'none'.", v.Model)
	case v.is(OpenAI) && !chat:
		return p.checkResponses()
	case v.is(Gemini):
		return p.checkGemini()
	case v.is(DeepSeek):
		return p.checkDeepSeek()
	}
	return nil
}

// refusedf makes an error in a provider's own words, which are not as Go's errors are.
func refusedf(format string, args ...any) error { return fmt.Errorf(format, args...) }

// checkPairs wants each call answered before anything else is said.
func (p *prompt) checkPairs() error {
	var open []string
	for _, b := range p.blocks {
		i := slices.Index(open, b.id)
		switch {
		case b.kind == callBlock:
			open = append(open, b.id)
		case b.kind == resultBlock && i < 0:
			return refusedf("No tool call was found for the result %q.", b.id)
		case b.kind == resultBlock:
			open = slices.Delete(open, i, i+1)
		case len(open) > 0 && b.role == "user":
			return refusedf("No result was found for the tool calls %q.", open)
		}
	}
	if len(open) > 0 {
		return refusedf("No result was found for the tool calls %q.", open)
	}
	return nil
}

func (p *prompt) checkMessages() error {
	switch limit, _ := p.body["max_tokens"].(float64); {
	case limit == 0:
		return refusedf("max_tokens: Field required")
	case limit > claudeMaxOutput:
		return refusedf("max_tokens: %.0f > %d, which is the maximum allowed number of output tokens for this model",
			limit, claudeMaxOutput)
	case p.body["stream_options"] != nil:
		return refusedf("stream_options: Extra inputs are not permitted")
	}
	for i, m := range objectsOf(p.body["messages"]) {
		if role := textAt(m, "role"); role != "user" && role != "assistant" || len(objectsOf(m["content"])) == 0 {
			return refusedf("messages.%d: must be from the user or the assistant, and have non-empty content", i)
		}
	}
	for _, b := range p.blocks {
		_, isObject := b.fields["input"].(object)
		switch {
		case b.kind == toolBlock && b.fields["input_schema"] == nil:
			return refusedf("tools: input_schema: Field required")
		case b.kind == callBlock && !isObject:
			return refusedf("messages.%d: tool_use.input: Input should be a valid dictionary", b.message)
		}
	}
	return nil
}

// checkClaude holds wherever Claude is served.
func (p *prompt) checkClaude() error {
	marks, earlier := 0, ""
	for i, b := range p.blocks {
		if b.marked {
			marks++
		}
		if textAt(b.fields, "type") == "text" && strings.TrimSpace(textAt(b.fields, "text")) == "" {
			return refusedf("messages: text content blocks must contain non-whitespace text")
		}
		if b.kind != reasoningBlock {
			continue
		}
		// Thinking may be left out from the start or from the end, but not from the middle.
		said, previous, _ := strings.Cut(textAt(b.fields, "signature"), ".")
		if cmp.Or(textAt(b.fields, "thinking"), textAt(b.fields, "text")) != thought || b.marked ||
			said != p.before(i).said || earlier != "" && previous != earlier {
			return refusedf("messages.%d.content.0: Invalid `signature` in `thinking` block. "+
				"The block is bound to a different conversation.", b.message)
		}
		earlier = said
	}
	if marks > maxCacheMarks {
		return refusedf("A maximum of %d blocks with cache_control may be provided. Found %d.", maxCacheMarks, marks)
	}
	return nil
}

// signature binds Claude's next thinking to the prompt, and to its thinking before.
func (p *prompt) signature() string {
	previous := ""
	for i, b := range p.blocks {
		if b.kind == reasoningBlock {
			previous = p.before(i).said
		}
	}
	return p.whole().said + "." + previous
}

// sealed is the encrypted reasoning, or the thought signature, that goes with a call's id.
func sealed(callID string) string { return digestOf("sealed", callID) }

func (p *prompt) checkResponses() error {
	for i, b := range p.blocks {
		id := textAt(b.fields, "id")
		switch {
		case b.marked:
			return refusedf("Unknown parameter: 'input[%d].cache_control'.", b.message)
		case b.kind == toolBlock && textAt(b.fields, "name") == "":
			return refusedf("Missing required parameter: 'tools[%d].name'.", i)
		case b.kind == callBlock && id != "" && p.blocks[i-1].kind != reasoningBlock:
			return refusedf("Item '%s' of type 'function_call' was provided without its required 'reasoning' item.", id)
		case b.kind != reasoningBlock:
		case b.fields["summary"] == nil:
			return refusedf("Missing required parameter: 'input[%d].summary'.", b.message)
		case textAt(b.fields, "encrypted_content") != sealed(strings.TrimPrefix(id, "rs_")):
			return refusedf("The encrypted content for item %s could not be verified.", id)
		case i+1 == len(p.blocks) || p.blocks[i+1].kind != callBlock && p.blocks[i+1].role != "assistant":
			return refusedf("Item '%s' of type 'reasoning' was provided without its required following item.", id)
		}
	}
	return nil
}

func (p *prompt) checkGemini() error {
	for _, name := range []string{"store", "prompt_cache_key", "cache_control"} {
		if p.body[name] != nil {
			return refusedf("Invalid JSON payload received. Unknown name %q: Cannot find field.", name)
		}
	}
	for _, b := range p.blocks {
		if b.kind == callBlock && textAt(b.fields, "extra_content", "google", "thought_signature") != sealed(b.id) {
			return refusedf("Function call is missing a thought_signature in functionCall parts.")
		}
	}
	return nil
}

func (p *prompt) checkDeepSeek() error {
	for _, m := range objectsOf(p.body["messages"]) {
		if textAt(m, "role") == "assistant" && m["reasoning_content"] == nil && p.body["tools"] != nil {
			return refusedf("The `reasoning_content` in the thinking mode must be passed back to the API.")
		}
	}
	return nil
}

// reasonInChat adds the service's reasoning to the first piece of a chat completion.
func (v *Service) reasonInChat(delta object, r Request) {
	calls, _ := delta["tool_calls"].([]object)
	switch {
	case v.is(DeepSeek) && calls != nil:
		delta["reasoning_content"] = ""
	case v.is(DeepSeek):
		delta["reasoning_content"] = thought
	case v.is(Gemini) && calls != nil:
		calls[0]["extra_content"] = object{"google": object{"thought_signature": sealed(r.callID())}}
	case v.is(Ollama):
		delta["reasoning"] = thought
	case v.is(OpenRouter):
		detail := func(name, value string) object {
			return object{"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, name: value}
		}
		delta["reasoning"] = thought
		delta["reasoning_details"] = []object{detail("text", thought), detail("signature", r.prompt.signature())}
	}
}

// usageInChat words a usage as the service does in a chat completion.
func (v *Service) usageInChat(u Usage) object {
	words := u.inChat()
	switch {
	case v.is(DeepSeek):
		words["prompt_cache_hit_tokens"], words["prompt_cache_miss_tokens"] = u.CacheRead, u.uncached()
	case v.is(Gemini):
		words["completion_tokens"] = u.Output - u.Reasoning // Reasoning is only in its total.
		delete(words, "completion_tokens_details")
	case v.is(OpenRouter):
		words["is_byok"] = true
		words["cost"] = u.cost(v.Prices) * OpenRouterFee
		words["cost_details"] = object{"upstream_inference_cost": u.cost(v.Prices)}
	}
	return words
}
