package model

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Key is the only one that a Service takes.
const Key = "sk-strict-0123456789abcdef"

// Service is a provider that the scripted model plays strictly: it refuses what that
// provider refuses, reasons and signs as its models do, and counts tokens by its
// rules for caching. A token is four bytes.
type Service struct {
	// Name is that of the well-known provider, and Model the one that it lists.
	Name, Model string
	// Host and Base are where its API is.
	Host, Base string
	// API is the word for `heddle producer add --api`.
	API string
	// Window is in tokens.
	Window int64
	Prices Prices

	caching caching
}

// The services. Their prices are made up.
var (
	Anthropic = Service{
		Name: "anthropic", Model: "claude-sonnet-5-5", Host: "api.anthropic.com", Base: "/v1", API: "messages",
		Window: 200_000, Prices: Prices{3, 0.3, 3.75, 15}, caching: caching{least: 1024, marked: true, billsWrites: true},
	}
	OpenAI = Service{
		Name: "openai", Model: "gpt-5.6", Host: "api.openai.com", Base: "/v1", API: "responses",
		Window: 272_000, Prices: Prices{2, 0.2, 2.5, 12}, caching: caching{least: 1024, billsWrites: true},
	}
	Gemini = Service{
		Name: "google", Model: "gemini-3-pro", Host: "generativelanguage.googleapis.com", Base: "/v1beta/openai", API: "chat",
		Window: 1_048_576, Prices: Prices{2, 0.2, 2, 12}, caching: caching{least: 4096},
	}
	DeepSeek = Service{
		Name: "deepseek", Model: "deepseek-v4-pro", Host: "api.deepseek.com", Base: "/v1", API: "chat",
		Window: 131_072, Prices: Prices{0.5, 0.05, 0.5, 2}, caching: caching{least: 64},
	}
	// OpenRouter serves Claude under the user's own key, so that its cost is only a fee.
	OpenRouter = Service{
		Name: "openrouter", Model: "anthropic/claude-sonnet-5.5", Host: "openrouter.ai", Base: "/api/v1", API: "chat",
		Window: 200_000, Prices: Anthropic.Prices, caching: Anthropic.caching,
	}
	// Ollama takes no key, and cuts in silence what its window does not hold.
	Ollama = Service{Name: "ollama", Model: "qwen3:8b", Base: "/v1", API: "chat", Window: 4096}

	// Hosted are all but Ollama.
	Hosted = []Service{Anthropic, OpenAI, Gemini, DeepSeek, OpenRouter}
)

// OpenRouterFee is the share of a call's price that OpenRouter bills on top of it.
const OpenRouterFee = 0.05

func (v *Service) is(other Service) bool { return v != nil && v.Name == other.Name }

// StartAs returns a server that plays a service, at its URL with the service's Base.
func StartAs(t testing.TB, service Service, script Script) *Server {
	return start(t, &Server{service: &service}, script)
}

// Refusals returns what the service has refused by its own rules, and not by the script.
func (s *Server) Refusals() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

// Proxy returns the variables with which a program finds the server at the service's
// own address. They name a proxy on loopback, which refuses every other host.
func (s *Server) Proxy(t testing.TB) []string {
	certificate := selfSigned(t, []string{s.service.Host})
	authority := filepath.Join(t.TempDir(), "authority.pem")
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
	if err := os.WriteFile(authority, text, 0o600); err != nil {
		t.Fatal(err)
	}
	secure := httptest.NewUnstartedServer(s.routes)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	return []string{"HTTPS_PROXY=" + startProxy(t, []string{s.service.Host}, secure), "SSL_CERT_FILE=" + authority}
}

// checkHeaders returns a refusal, or a reply without a status.
func (v *Service) checkHeaders(call *http.Request) Reply {
	anthropics := v.is(Anthropic) && !strings.HasSuffix(call.URL.Path, "/chat/completions")
	switch {
	case v.is(Ollama):
	case anthropics && call.Header.Get("Anthropic-Version") == "":
		return Refuse(http.StatusBadRequest, "anthropic-version: header is required")
	case anthropics && call.Header.Get("X-Api-Key") != Key:
		return Refuse(http.StatusUnauthorized, "invalid x-api-key")
	case anthropics, call.Header.Get("Authorization") == "Bearer "+Key:
	case v.is(Gemini):
		return Refuse(http.StatusBadRequest, "API key not valid. Please pass a valid API key.")
	default:
		return Refuse(http.StatusUnauthorized, "Incorrect API key provided")
	}
	return Reply{}
}

// serveListings adds what a service answers besides turns.
func (s *Server) serveListings() {
	v := s.service
	s.routes.HandleFunc("GET "+v.Base+"/models", func(w http.ResponseWriter, call *http.Request) {
		if refusal := v.checkHeaders(call); refusal.status != 0 {
			refusal.refuse(w, v)
			return
		}
		listed := object{"id": v.Model, "owned_by": v.Name}
		if v.is(Gemini) {
			listed["id"] = "models/" + v.Model
		}
		fmt.Fprint(w, encode(object{"data": []object{listed}}))
	})
	if !v.is(Ollama) {
		return
	}
	s.routes.HandleFunc("POST /api/generate", func(w http.ResponseWriter, _ *http.Request) {
		s.loaded.Store(true)
		fmt.Fprint(w, `{"done":true,"done_reason":"load"}`)
	})
	s.routes.HandleFunc("GET /api/ps", func(w http.ResponseWriter, _ *http.Request) {
		running := []object{}
		if s.loaded.Load() {
			running = append(running, object{"name": v.Model, "context_length": v.Window})
		}
		fmt.Fprint(w, encode(object{"models": running}))
	})
}

// Unpaid is the service's answer for an account without money.
func (v Service) Unpaid() Reply {
	switch v.Name {
	case Anthropic.Name:
		return Refuse(http.StatusBadRequest, "Your credit balance is too low to access the Anthropic API.")
	case OpenAI.Name:
		reply := Refuse(http.StatusTooManyRequests, "You exceeded your current quota, please check your plan and billing details.")
		reply.code = "insufficient_quota"
		return reply
	case Gemini.Name:
		return Refuse(http.StatusTooManyRequests, "Your prepayment credits are depleted.")
	case DeepSeek.Name:
		return Refuse(http.StatusPaymentRequired, "Insufficient Balance")
	}
	return Refuse(http.StatusPaymentRequired, "This request requires more credits.")
}

func (v *Service) overflow(tokens int64) Reply {
	message := fmt.Sprintf("This model's maximum context length is %d tokens. However, you requested %d tokens.", v.Window, tokens)
	switch v.Name {
	case Anthropic.Name, OpenRouter.Name:
		message = fmt.Sprintf("prompt is too long: %d tokens > %d maximum", tokens, v.Window)
	case OpenAI.Name:
		message = "Your input exceeds the context window of this model. Please adjust your input and try again."
	case Gemini.Name:
		message = fmt.Sprintf("The input token count (%d) exceeds the maximum number of tokens allowed (%d).", tokens, v.Window)
	}
	return Refuse(http.StatusBadRequest, message)
}

// errorKinds are Anthropic's names for statuses.
var errorKinds = map[int]string{400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}

// errorBody words a refusal as the service does. The service may be nil.
func (v *Service) errorBody(reply Reply) any {
	plain := object{"message": reply.text}
	anthropics := object{"type": "error", "error": object{"type": errorKinds[reply.status], "message": reply.text}}
	switch {
	case v.is(Anthropic):
		return anthropics
	case v.is(Gemini):
		return []object{{"error": object{"code": reply.status, "message": reply.text}}}
	case v.is(OpenRouter) && reply.status == http.StatusBadRequest:
		plain = object{"code": reply.status, "message": "Provider returned error", "metadata": object{"raw": encode(anthropics)}}
	case reply.code != "":
		plain["code"] = reply.code
	}
	return object{"error": plain}
}
