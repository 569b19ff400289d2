package resolve

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// GatewayAPI returns the base URL of the gateway's API for models.
func GatewayAPI(gatewayURL string) (string, error) {
	root, err := gatewayRoot(gatewayURL)
	if err != nil {
		return "", err
	}
	return root.JoinPath("v1").String(), nil
}

// Watcher notes who serves one launch's calls to the gateway. The gateway may serve a
// call with another provider than the one named, and says so only in a response header
// that the tools do not report. It is safe for concurrent use.
type Watcher struct {
	mu     sync.Mutex
	served []string
}

// Observe is given each response. It turns a stream of the gateway's that begins with an error into that error.
func (w *Watcher) Observe(response *http.Response) {
	provider := response.Header.Get("X-Faigate-Provider")
	if provider == "" || response.StatusCode != http.StatusOK || failsAtOnce(response) {
		return
	}
	if !plainName().MatchString(provider) {
		provider = strconv.QuoteToASCII(provider[:min(len(provider), 100)])
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.served, provider) && len(w.served) < maxCandidates {
		w.served = append(w.served, provider)
	}
}

// Served returns each provider that answered a call, once, in order of appearance.
func (w *Watcher) Served() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.served)
}
