package relay

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/heddle-run/heddle/internal/agent/environ"
)

// certificateVariables name the files of authorities that one tool or another trusts.
var certificateVariables = []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"}

// Transport reaches a server as a tool with these variables would: through its proxy, and trusting
// its authorities besides the runner's.
func Transport(env []string) *http.Transport {
	either := func(name string) string {
		return cmp.Or(environ.Lookup(env, name), environ.Lookup(env, strings.ToLower(name)))
	}
	proxies := httpproxy.Config{
		HTTPProxy:  cmp.Or(either("HTTP_PROXY"), either("ALL_PROXY")),
		HTTPSProxy: cmp.Or(either("HTTPS_PROXY"), either("ALL_PROXY")),
		NoProxy:    either("NO_PROXY"),
	}
	proxyFor := proxies.ProxyFunc()
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = func(call *http.Request) (*url.URL, error) { return proxyFor(call.URL) }
	if roots := authorities(env); roots != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return transport
}

// authorities returns nil for the runner's own.
func authorities(env []string) (roots *x509.CertPool) {
	for _, name := range certificateVariables {
		file := environ.Lookup(env, name)
		if info, err := os.Stat(file); err != nil || !filepath.IsAbs(file) || !info.Mode().IsRegular() {
			continue // The tools pass over it too.
		}
		if roots == nil {
			system, _ := x509.SystemCertPool()
			roots = cmp.Or(system, x509.NewCertPool())
		}
		certificates, _ := os.ReadFile(file)
		roots.AppendCertsFromPEM(certificates)
	}
	return roots
}
