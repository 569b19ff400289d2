package web

import (
	"context"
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
		switch {
		case !s.door.ownHost(r):
			http.Error(w, "This page answers only at the address that Heddle printed. A proxy must pass the Host header on.",
				http.StatusMisdirectedRequest)
		case !s.door.ownOrigin(r) && (r.Header.Get("Origin") != "" || r.Method == http.MethodPost):
			http.Error(w, "This request did not come from Heddle's own page.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// private asks for the token in a header. A cookie would not do: browsers send
// it to every port of a host, and so to any other user's server. The script
// keeps the token in local storage, which belongs to one port alone.
func (s *Server) private(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, who, err := s.door.admit(r.Context(), tokenOf(r))
		if err != nil {
			refuse(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, personKey{}, who)))
	})
}

type personKey struct{}

func sayWho(w http.ResponseWriter, r *http.Request) { answer(w, r.Context().Value(personKey{})) }

// staying is for a stream, which outlasts the check at its start.
func (s *Server) staying(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, leave, err := s.door.stay(r.Context(), tokenOf(r))
		if err != nil {
			refuse(w, err)
			return
		}
		defer leave()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func tokenOf(r *http.Request) string {
	if _, token, offered := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), ","); offered {
		return strings.TrimSpace(token)
	}
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}
