package web

import (
	"crypto/subtle"
	"net"
	"net/http"
	"strings"

	"github.com/heddle-run/heddle/internal/core/report"
)

// socketProtocol is the first of the two subprotocols that the script offers. The
// second is the token, since that is the only header that it can give a socket.
const socketProtocol = "heddle"

// policy lets the page use its own files and the report's style sheet, and nothing else.
func policy() string {
	return strings.Replace(report.ContentSecurityPolicy(), "style-src ", "style-src 'self' ", 1) +
		"; script-src 'self'; connect-src 'self'; img-src 'self'; frame-ancestors 'none'"
}

// guard turns away requests that another site made, or that came by another
// name, which is how DNS rebinding would bring them.
func (s *Server) guard(next http.Handler) http.Handler {
	headers := map[string]string{
		"Content-Security-Policy":      policy(),
		"Cache-Control":                "no-store",
		"Cross-Origin-Opener-Policy":   "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin",
		"Referrer-Policy":              "no-referrer",
		"X-Content-Type-Options":       "nosniff",
		"X-Frame-Options":              "DENY",
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		switch origin := r.Header.Get("Origin"); {
		case !s.ownHost(r.Host):
			http.Error(w, "This page answers only at the address that `heddle ui` printed.", http.StatusMisdirectedRequest)
		case origin != "http://"+r.Host && (origin != "" || r.Method == http.MethodPost):
			http.Error(w, "This request did not come from Heddle's own page.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) ownHost(host string) bool {
	if _, _, err := net.SplitHostPort(host); err != nil {
		host += ":80"
	}
	return host == s.listener.Addr().String() || host == "localhost:"+s.port()
}

// private asks for the token in a header. A cookie would not do: browsers send
// it to every port of a host, and so to any other user's server. The script
// keeps the token in local storage, which belongs to one port alone.
func (s *Server) private(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(tokenOf(r)), []byte(s.token)) != 1 {
			http.Error(w, "Open the whole address that `heddle ui` printed. Its token changes with each launch.",
				http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func tokenOf(r *http.Request) string {
	if _, token, offered := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), ","); offered {
		return strings.TrimSpace(token)
	}
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}
