package relay

import (
	"bufio"
	"compress/gzip"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

const key = "sk-the-real-key-0123456789"

func start(t *testing.T, endpoint http.HandlerFunc) (*Relay, *httptest.Server) {
	t.Helper()
	server := httptest.NewServer(endpoint)
	t.Cleanup(server.Close)
	r, err := Start(Target{URL: server.URL + "/api/v1/", Keys: []string{key}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r, server
}

func call(t *testing.T, url string, header ...string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func TestOnlyTheStandInGetsTheKeyAndOnlyBelowTheBase(t *testing.T) {
	var seen atomic.Value
	r, _ := start(t, func(_ http.ResponseWriter, call *http.Request) {
		h := call.Header
		seen.Store(call.RequestURI + " " + h.Get("Authorization") + h.Get("X-Api-Key") + h.Get("X-Goog-Api-Key") + h.Get("X-Title"))
	})
	standIn := r.StandIns()[0]
	good := []string{"X-Api-Key", standIn}
	for _, tc := range []struct {
		path   string
		header []string
		status int
		seen   string
	}{
		{"/chat?beta=1", []string{"Authorization", "Bearer " + standIn}, 200, "/api/v1/chat?beta=1 Bearer " + key},
		{"/m:stream", []string{"X-Goog-Api-Key", standIn}, 200, "/api/v1/m:stream " + key},
		{"/chat", append(good, "X-Title", standIn), 200, "/api/v1/chat " + key + standIn},
		{"/chat", nil, 401, ""},
		{"/chat", []string{"X-Api-Key", standIn + "x"}, 401, ""},
		{"/chat", []string{"X-Title", standIn}, 401, ""},
		{"/chat", append(good, "Upgrade", "websocket", "Connection", "Upgrade"), 426, ""},
		{"x/chat", good, 404, ""},
		{"/../admin", good, 404, ""},
		{"/%2e%2e%2fadmin", good, 404, ""},
		{"/%252e%252e/admin", good, 404, ""},
		{"/..;/admin", good, 404, ""},
	} {
		seen.Store("")
		if got := call(t, r.URL()+tc.path, tc.header...); got.StatusCode != tc.status || seen.Load() != tc.seen {
			t.Errorf("%s %v: status %d, and the endpoint saw %q", tc.path, tc.header, got.StatusCode, seen.Load())
		}
	}
}

func TestAnAnswerStreamsAndNeverHoldsTheKey(t *testing.T) {
	// The answer never ends, so only a relay that streams delivers its first line.
	r, _ := start(t, func(w http.ResponseWriter, call *http.Request) {
		w.Header().Set("X-Echo", call.Header.Get("X-Api-Key"))
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		for _, piece := range []string{"your key is " + key[:9], key[9:] + ", yes\n"} {
			fmt.Fprint(packed, piece)
			packed.Flush()
			w.(http.Flusher).Flush()
		}
		_, _ = io.Copy(io.Discard, call.Body)
		<-call.Context().Done()
	})
	response := call(t, r.URL()+"/chat", "X-Api-Key", r.StandIns()[0], "Accept-Encoding", "gzip")
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	if line != "your key is ***, yes\n" || response.Header.Get("X-Echo") != "***" {
		t.Errorf("got %q with %v", line, response.Header)
	}
}

func TestTheKeyFollowsARedirectOnlyWithinTheEndpoint(t *testing.T) {
	echo := func(w http.ResponseWriter, call *http.Request) { fmt.Fprint(w, call.Header.Get("X-Api-Key") == key) }
	other := httptest.NewServer(http.HandlerFunc(echo))
	defer other.Close()
	r, _ := start(t, func(w http.ResponseWriter, call *http.Request) {
		if to := call.URL.Query().Get("to"); to != "" {
			http.Redirect(w, call, to, http.StatusTemporaryRedirect)
			return
		}
		echo(w, call)
	})
	for to, want := range map[string]string{"/api/v1/moved": "true", "/admin": "false", other.URL + "/api/v1/x": "false"} {
		if got, _ := io.ReadAll(call(t, r.URL()+"/chat?to="+to, "X-Api-Key", r.StandIns()[0]).Body); string(got) != want {
			t.Errorf("%s got the key: %s", to, got)
		}
	}
}

func TestFailuresKeepTheirCause(t *testing.T) {
	r, server := start(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "90")
		http.Error(w, "no quota for "+key, http.StatusTooManyRequests)
	})
	ask := func() *chat.Error {
		_, err := chat.ListModels(t.Context(), chat.Endpoint{BaseURL: r.URL(), Key: r.StandIns()[0]})
		failure, _ := errors.AsType[*chat.Error](err)
		return failure
	}
	if e := ask(); e.Status != 429 || e.RetryAfter.Seconds() != 90 || e.Message != "no quota for ***" || r.Failure() != "" {
		t.Errorf("a refusal: %+v", e)
	}
	server.Close()
	if e := ask(); e.Fault != chat.Disconnected || e.Status != 0 || e.Message != r.Failure() ||
		!strings.HasPrefix(e.Message, server.Listener.Addr().String()+" is unreachable") {
		t.Errorf("no server: %+v", e)
	}
}

func TestALoginInTheURLStaysWithTheRelay(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		_, password, _ := call.BasicAuth()
		fmt.Fprint(w, call.URL.Path, " ", password == "the-password")
	}))
	defer server.Close()
	r, err := Start(Target{URL: "http://me:the-password@" + server.Listener.Addr().String() + "/v1"})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if got, _ := io.ReadAll(call(t, r.URL()+"/chat").Body); string(got) != "/v1/chat true" || strings.Contains(r.URL(), "password") {
		t.Errorf("%s answered %s", r.URL(), got)
	}
	if got := call(t, r.origin+"/v1/chat"); got.StatusCode != http.StatusNotFound {
		t.Errorf("a caller who knows only the port got %s", got.Status)
	}
}

func TestTheToolsOwnProxyAndAuthorityAreUsed(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) { fmt.Fprint(w, call.RequestURI) }))
	defer proxy.Close()
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "trusted") }))
	defer secure.Close()
	authority := filepath.Join(t.TempDir(), "authority.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ url, variable, want string }{
		{"http://model.test", "http_proxy=" + proxy.URL, "http://model.test/chat"},
		{secure.URL, "NODE_EXTRA_CA_CERTS=" + authority, "trusted"},
		{secure.URL, "LANG=C", "unknown authority"},
	} {
		r, err := Start(Target{URL: tc.url, Transport: Transport([]string{tc.variable})})
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(call(t, r.URL()+"/chat").Body); !strings.Contains(string(got), tc.want) {
			t.Errorf("with %s: %s", tc.variable, got)
		}
		r.Close()
	}
}
