package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// forwarded are the only keys of a request that reach a provider. So stream_options does not.
var forwarded = []string{"messages", "stream", "temperature", "max_tokens", "tools", "tool_choice"}

func (s *Server) complete(w http.ResponseWriter, call *http.Request) {
	q, text, err := readQuestion(call)
	var body object
	if err != nil || json.Unmarshal(text, &body) != nil || s.upstream == "" {
		allFailed(w)
		return
	}
	var name string
	var provider Provider
	s.locked(func() {
		name, _, _ = s.decide(q)
		name = cmp.Or(s.substitute, name)
		provider = *cmp.Or(s.providers[name], &Provider{Model: name + "-model"})
	})
	request := object{"model": provider.Model}
	for _, key := range forwarded {
		if value, given := body[key]; given && (key != "tools" || provider.Backend != "google-genai") {
			request[key] = value
		}
	}
	text, _ = json.Marshal(request) // It came from JSON.
	onward, _ := http.NewRequestWithContext(call.Context(), http.MethodPost, s.upstream+call.URL.Path, bytes.NewReader(text))
	onward.Header.Set("Content-Type", "application/json")
	w.Header().Set("X-faigate-Provider", name)
	if body["stream"] == true {
		stream(w, onward, name)
		return
	}
	response, err := http.DefaultClient.Do(onward)
	if err != nil {
		allFailed(w)
		return
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		allFailed(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.Copy(w, response.Body) // The caller has left.
}

func allFailed(w http.ResponseWriter) {
	w.Header().Del("X-faigate-Provider")
	send(w, http.StatusBadGateway, object{"error": object{"message": "all providers failed", "type": "provider_error", "attempts": []string{}}})
}

// stream says 200 before it has called anybody.
func stream(w http.ResponseWriter, onward *http.Request, provider string) {
	w.Header().Set("Content-Type", "text/event-stream")
	flusher := http.NewResponseController(w)
	_ = flusher.Flush()
	fail := func(kind, message string) {
		frame, _ := json.Marshal(object{"error": object{"message": message, "type": kind, "provider": provider}})
		fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", frame)
	}
	response, err := http.DefaultClient.Do(onward)
	if err != nil {
		fail("provider_error", "Streaming request failed unexpectedly")
		return
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		detail, _ := io.ReadAll(io.LimitReader(response.Body, 500))
		fail(kindOf(response.StatusCode, string(detail)), string(detail))
		return
	}
	for buffer := make([]byte, 32<<10); err == nil; _ = flusher.Flush() {
		var n int
		n, err = response.Body.Read(buffer)
		_, _ = w.Write(buffer[:n])
	}
}

func kindOf(status int, detail string) string {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "auth-invalid"
	case status == http.StatusTooManyRequests && strings.Contains(detail, "quota"):
		return "quota-exhausted"
	case status == http.StatusTooManyRequests:
		return "rate-limited"
	case status < http.StatusInternalServerError:
		return "upstream_client_error"
	}
	return "upstream_server_error"
}
