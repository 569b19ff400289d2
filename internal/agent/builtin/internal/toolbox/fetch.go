package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"code.dny.dev/ssrf"
	"github.com/k3a/html2text"

	"github.com/heddle-run/heddle/internal/base/version"
)

const (
	fetchTimeout = 30 * time.Second
	dialTimeout  = 10 * time.Second
	maxPage      = 5 << 20
)

// network is how fetch reaches the world.
type network struct {
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	proxy  func(*http.Request) (*url.URL, error)
}

func systemNetwork() network {
	return network{net.DefaultResolver.LookupNetIP, (&net.Dialer{Timeout: dialTimeout}).DialContext,
		http.ProxyFromEnvironment}
}

// dialPublic dials the very address that it has judged, so that a name cannot
// lead elsewhere in between. Every redirect passes through it too.
func (n network) dialPublic(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	literal, err := netip.ParseAddr(host)
	addresses := []netip.Addr{literal}
	if err != nil {
		addresses, err = n.lookup(ctx, "ip", host)
		if err != nil {
			return nil, err
		}
	}
	err = Refusal(host + " is a loopback, private or otherwise non-public address, " +
		"which fetch refuses unless the operator sets HEDDLE_FETCH_PRIVATE=1")
	for _, ip := range addresses {
		ip = ip.Unmap()
		if public(ip) {
			var conn net.Conn
			conn, err = n.dial(ctx, "tcp", net.JoinHostPort(ip.String(), port))
			if err == nil {
				return conn, nil
			}
		}
	}
	return nil, err
}

func public(ip netip.Addr) bool {
	if ssrf.IPv6NAT64Prefix.Contains(ip) { // It stands for the IPv4 address at its end.
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	holds := func(p netip.Prefix) bool { return p.Contains(ip) }
	if ip.Is4() {
		return !slices.ContainsFunc(ssrf.IPv4DeniedPrefixes, holds)
	}
	return holds(ssrf.IPv6GlobalUnicast) && !slices.ContainsFunc(ssrf.IPv6DeniedPrefixes, holds)
}

// transport uses a proxy only when the guard is off: a proxy resolves names
// itself, so the guard could not tell where a request goes.
func (b *Box) transport() *http.Transport {
	if b.config.AllowPrivateFetch {
		return &http.Transport{DialContext: b.network.dial, Proxy: b.network.proxy, DisableKeepAlives: true}
	}
	return &http.Transport{DialContext: b.network.dialPublic, DisableKeepAlives: true}
}

func (b *Box) fetchTool() Tool {
	return Tool{
		Name: "fetch", Aliases: []string{"web_fetch", "fetch_url"},
		Description: "Get a public web page as text. A long one comes in parts.",
		Params: []Param{
			{Name: "url", Required: true, Description: "An http or https address.", Aliases: []string{"uri", "link"}},
			{Name: "offset", Type: Integer, Description: "Where to go on, as the last part said."},
		},
		Run: func(ctx context.Context, a Args) (string, error) {
			text, err := b.fetch(ctx, strings.TrimSpace(a.Text["url"]))
			if err != nil {
				return "", err
			}
			text = b.config.Secrets.Hide(text)
			start := min(a.Int["offset"], len(text))
			part := Cut(text[start:], b.config.Room())
			if end := start + len(part); end < len(text) {
				part += fmt.Sprintf("\n[bytes %d to %d of %d; go on with offset %[2]d]", start, end, len(text))
			}
			return cmp.Or(part, "[no text]"), nil
		},
	}
}

func (b *Box) fetch(ctx context.Context, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return "", errors.New("the url must be a whole address that starts with http:// or https://")
	}
	request.Header.Set("User-Agent", "heddle/"+version.String())
	response, err := (&http.Client{Transport: b.transport(), Timeout: fetchTimeout}).Do(request)
	if err != nil {
		if proxy, _ := b.network.proxy(request); proxy != nil && !b.config.AllowPrivateFetch {
			err = fmt.Errorf("%w (fetch goes through this host's proxy only with HEDDLE_FETCH_PRIVATE=1)", err)
		}
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return "", fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPage+1))
	if err != nil {
		return "", fmt.Errorf("the page broke off: %w", err)
	}
	sniffed := http.DetectContentType(body)
	if !strings.HasPrefix(sniffed, "text/") {
		return "", fmt.Errorf("the page is not text but %s", sniffed)
	}
	text := string(body)
	if strings.Contains(cmp.Or(response.Header.Get("Content-Type"), sniffed), "html") {
		text = html2text.HTML2TextWithOptions(text, html2text.WithUnixLineBreaks(), html2text.WithLinksInnerText(),
			html2text.WithListSupport())
	}
	if len(body) > maxPage {
		text += fmt.Sprintf("\n[the page is cut at the limit of %d MiB]", maxPage>>20)
	}
	return text, nil
}
