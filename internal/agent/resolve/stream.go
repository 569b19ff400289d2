package resolve

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// The gateway answers a stream with status 200 before it has called anybody, and puts the
// provider's refusal inside. Tools would take that for a broken answer, and not for what it is.

// maxPrelude bounds what is held back while the stream's first event is awaited.
const maxPrelude = 64 << 10

// statuses maps the gateway's kinds of error to what a provider would have answered.
var statuses = map[string]int{
	"rate-limited":          http.StatusTooManyRequests,
	"quota-exhausted":       http.StatusTooManyRequests,
	"model-unavailable":     http.StatusNotFound,
	"upstream_client_error": http.StatusBadRequest,
	// Not 401, which would put it down to a key of Heddle's, and not one that is tried again.
	refusedKey: http.StatusFailedDependency,
}

const refusedKey = "auth-invalid"

type streamError struct {
	Error *struct {
		Message  string `json:"message"`
		Type     string `json:"type"`
		Provider string `json:"provider"`
	} `json:"error"`
}

// failsAtOnce waits for a stream's first event. If that is an error, it makes it the response.
func failsAtOnce(response *http.Response) bool {
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return false
	}
	var prelude bytes.Buffer
	original := response.Body
	lines := bufio.NewScanner(io.TeeReader(io.LimitReader(original, maxPrelude), &prelude))
	var first streamError
	for lines.Scan() {
		if data, isEvent := strings.CutPrefix(lines.Text(), "data:"); isEvent {
			_ = json.Unmarshal([]byte(data), &first) // Anything else is the model's.
			break
		}
	}
	body := io.MultiReader(&prelude, original)
	if failure := first.Error; failure != nil {
		if failure.Type == refusedKey {
			failure.Message = "the gateway's own account at " + failure.Provider +
				" was turned away; mend that in the gateway's settings"
		}
		response.StatusCode = cmp.Or(statuses[failure.Type], http.StatusBadGateway)
		response.Header.Set("Content-Type", "application/json")
		failure.Type = "gateway_error"
		text, _ := json.Marshal(first) // It holds only strings.
		body = bytes.NewReader(text)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, original}
	return first.Error != nil
}
