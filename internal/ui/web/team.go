package web

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/user/caller"
)

// This file opens the team's page: its address, its certificate and the URL that people know it by.

// Team says how a controller serves the page. Errors name each field by its flag.
type Team struct {
	Address string
	// CertFile and KeyFile are PEM. Without them, a proxy in front has to speak TLS.
	CertFile, KeyFile string
	// URL is where browsers reach it. By default it follows from the certificate.
	URL string
}

// ListenForTeam returns the page, and its URL. conn is from [caller.ForPage], and must be
// connected by the time of Serve.
func ListenForTeam(team Team, conn *caller.Conn) (_ *Server, pageURL string, err error) {
	var own *certificate
	if team.CertFile != "" || team.KeyFile != "" {
		if own, err = openCertificate(team.CertFile, team.KeyFile); err != nil {
			return nil, "", err
		}
	}
	listener, err := net.Listen("tcp", team.Address)
	if err != nil {
		return nil, "", caller.Invalid("--ui: %w; give a free address, such as :7443", err)
	}
	public, err := team.publicURL(listener.Addr().(*net.TCPAddr), own)
	if err != nil {
		listener.Close()
		return nil, "", err
	}
	if own != nil {
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own.current(), nil },
		})
	}
	return newServer(listener, conn, newTeamDoor(conn, public, own)), public.String(), nil
}

// publicURL refuses any that would have a session cross a network in the clear.
func (t Team) publicURL(listening *net.TCPAddr, own *certificate) (*url.URL, error) {
	port := strconv.Itoa(listening.Port)
	switch {
	case t.URL != "":
		return parsePublicURL(t.URL)
	case own == nil && listening.IP.IsLoopback():
		return parsePublicURL("http://" + listening.String())
	case own == nil:
		return nil, caller.Invalid("the page on %s needs TLS: give --ui-cert and --ui-key, "+
			"or --ui-url with the https address of a proxy in front of it", t.Address)
	}
	leaf := own.current().Leaf
	asked, _, _ := net.SplitHostPort(t.Address)
	names := append([]string{asked}, leaf.DNSNames...)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	i := slices.IndexFunc(names, func(name string) bool { return !strings.Contains(name, "*") && own.covers(name) })
	if i < 0 {
		return nil, caller.Invalid("%s names no single host; say where people reach the page with --ui-url", t.CertFile)
	}
	return parsePublicURL("https://" + net.JoinHostPort(names[i], port))
}

// parsePublicURL spells an origin as a browser does.
func parsePublicURL(text string) (*url.URL, error) {
	given, err := url.Parse(text)
	switch {
	case err != nil || given.Hostname() == "" || given.Scheme != "https" && given.Scheme != "http":
		return nil, caller.Invalid("--ui-url %.200q is not an address such as https://heddle.example.com", text)
	case given.Scheme == "http" && !isLoopback(given.Hostname()):
		return nil, caller.Invalid("--ui-url must start with https://, since sessions would travel in the clear")
	case strings.Trim(given.Path, "/") != "" || given.RawQuery != "" || given.Fragment != "" || given.User != nil:
		return nil, caller.Invalid("--ui-url may have only a host and a port; give the page a name of its own")
	}
	usualPort := map[string]string{"https": ":443", "http": ":80"}[given.Scheme]
	return &url.URL{Scheme: given.Scheme, Host: strings.TrimSuffix(strings.ToLower(given.Host), usualPort)}, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// certificate follows its files, since those of a public authority are renewed every few weeks.
type certificate struct {
	certFile, keyFile string

	mu     sync.Mutex
	pair   *tls.Certificate
	loaded time.Time // when certFile had been written
}

func openCertificate(certFile, keyFile string) (*certificate, error) {
	if certFile == "" || keyFile == "" {
		return nil, caller.Invalid("give both --ui-cert and --ui-key, or neither")
	}
	c := &certificate{certFile: certFile, keyFile: keyFile}
	if err := c.load(); err != nil {
		return nil, caller.Invalid("cannot use --ui-cert %s with --ui-key %s: %w", certFile, keyFile, err)
	}
	return c, nil
}

func (c *certificate) load() error {
	info, err := os.Stat(c.certFile)
	if err != nil || info.ModTime().Equal(c.loaded) {
		return err
	}
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("%w; both must be PEM files, and the key have no password", err)
	}
	c.pair = &pair
	c.loaded = info.ModTime()
	return nil
}

func (c *certificate) current() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.load() // Halfway through a renewal the two files do not match, and the last pair still serves.
	return c.pair
}

// covers reports false for no certificate.
func (c *certificate) covers(host string) bool {
	return c != nil && c.current().Leaf.VerifyHostname(host) == nil
}
