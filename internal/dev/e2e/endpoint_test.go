package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// keyedEndpoint lists three models to whoever has its key. Only the sonnet answers.
func keyedEndpoint(key string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		status, reply := http.StatusOK, `{"choices": [{"message": {"role": "assistant", "content": "OK"}, "finish_reason": "stop"}]}`
		switch given := r.Header.Get("Authorization"); {
		case given != "Bearer "+key:
			status, reply = http.StatusUnauthorized, `{"error": {"message": "wrong key: `+given+`"}}`
		case r.URL.Path == "/v1/models":
			reply = `{"data": [{"id": "acme-broken"}, {"id": "acme-embed"}, {"id": "acme-sonnet"}]}`
		case !strings.Contains(string(body), "sonnet"):
			status, reply = http.StatusBadRequest, `{"error": {"message": "this model takes no tools"}}`
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply)
	}))
}

// endpoint KEY starts a keyedEndpoint, and sets $ENDPOINT.
func startEndpoint(ts *testscript.TestScript, args []string) {
	server := keyedEndpoint(args[0])
	ts.Defer(server.Close)
	ts.Setenv("ENDPOINT", server.URL+"/v1")
}
