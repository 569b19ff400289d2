package model

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// tokenHosts are the token servers whose address no setting of the tools changes.
var tokenHosts = []string{"platform.claude.com", "auth.openai.com", "auth.x.ai"}

// TokenServer refreshes one login, whose refresh token works once. It is also a proxy that
// plays the tokenHosts itself, and refuses all else.
type TokenServer struct {
	URL string
	// Authority is the certificate that a tool must trust for that, as PEM.
	Authority string

	mu sync.Mutex
	// redeemed counts the refreshes, and refused the tries with a token that was spent.
	redeemed, refused int
}

// RefreshToken returns the one that is good after a number of refreshes.
func RefreshToken(refreshes int) string { return fmt.Sprint("refresh-token-", refreshes) }

// AccessToken returns a JWT of the login's account.
func AccessToken(expires time.Time) string {
	owner := object{"chatgpt_account_id": "account", "chatgpt_user_id": "user"}
	claims := encode(object{"sub": "user", "exp": expires.Unix(), "https://api.openai.com/auth": owner})
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

// StartTokenServer returns one that is listening.
func StartTokenServer(t testing.TB) *TokenServer {
	s := &TokenServer{}
	certificate := selfSigned(t, tokenHosts)
	s.Authority = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
	secure := httptest.NewUnstartedServer(http.HandlerFunc(s.refresh))
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	s.URL = startProxy(t, tokenHosts, secure)
	return s
}

// startProxy returns the URL of a proxy that leads the hosts to a server, and refuses all else.
func startProxy(t testing.TB, hosts []string, to *httptest.Server) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		if call.Method != http.MethodConnect || !slices.Contains(hosts, call.URL.Hostname()) {
			http.NotFound(w, call)
			return
		}
		tunnel(w, to.Listener.Addr().String())
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// Counts returns how often a token was redeemed, and how often a spent one was tried.
func (s *TokenServer) Counts() (redeemed, refused int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.redeemed, s.refused
}

func (s *TokenServer) refresh(w http.ResponseWriter, call *http.Request) {
	body, _ := io.ReadAll(call.Body) // A part of one holds no token.
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if !strings.Contains(string(body), RefreshToken(s.redeemed)) {
		s.refused++
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid_grant"}`)
		return
	}
	s.redeemed++
	const life = 8 * time.Hour
	access := AccessToken(time.Now().Add(life))
	fmt.Fprint(w, encode(object{
		"access_token": access, "id_token": access, "refresh_token": RefreshToken(s.redeemed),
		"expires_in": life.Seconds(), "scope": "user:inference user:profile",
	}))
}

// tunnel lasts until either side hangs up.
func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func selfSigned(t testing.TB, hosts []string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "scripted"}, DNSNames: hosts,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}
