package producers

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/mask"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	variable = "SERVING_TEST_KEY"
	key      = "sk-serving-0123456789"
)

// endpoint returns a producer whose server hangs up while down is set.
func endpoint(t *testing.T, keyEnv string) (_ *heddlev1.Producer, down *atomic.Bool) {
	down = &atomic.Bool{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("a probe carried a key")
		}
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	return &heddlev1.Producer{Name: "p", BaseUrl: server.URL, KeyEnv: keyEnv}, down
}

func problem(ctx context.Context, r *Roster, p *heddlev1.Producer, probes map[string]*probe) string {
	return r.check(ctx, []*heddlev1.Producer{p}, probes).GetProducers()[0].GetProblem()
}

func TestSavedKeyIsNoticedAndKeptFromTheShell(t *testing.T) {
	saved := keys.Dir(t.TempDir())
	r, probes := New(saved, mask.New()), map[string]*probe{}
	p, _ := endpoint(t, variable)
	r.Set([]*heddlev1.Producer{p})
	if got := problem(t.Context(), r, p, probes); !strings.Contains(got, variable+" is not set") || len(r.Usable()) != 0 {
		t.Errorf("without the key: %q, and %v are usable", got, r.Usable())
	}
	if err := saved.Save(variable, key); err != nil {
		t.Fatal(err)
	}
	if got := problem(t.Context(), r, p, probes); got != "" || r.Secrets().Hide(key) == key {
		t.Errorf("with the key: %q, and it is shown as %s", got, r.Secrets().Hide(key))
	}
	if !r.IsKey(variable, "x") || !r.IsKey("COPY", "Bearer "+key) || r.IsKey("LANG", "C") {
		t.Error("the variables that hold the key are not told from the others")
	}
}

func TestDoubtedEndpointIsTriedAgain(t *testing.T) {
	for _, sole := range []bool{false, true} {
		r, probes := New("", mask.New()), map[string]*probe{}
		r.Sole = sole
		p, down := endpoint(t, "")
		before := problem(t.Context(), r, p, probes)
		down.Store(true)
		if before += problem(t.Context(), r, p, probes); before != "" {
			t.Errorf("before any doubt: %s", before)
		}
		r.Doubt(p)
		if got := problem(t.Context(), r, p, probes); strings.Contains(got, "cannot reach") == sole {
			t.Errorf("sole %v: after the doubt, the problem is %q", sole, got)
		}
	}
}
