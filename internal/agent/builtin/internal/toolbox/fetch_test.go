package toolbox

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// publicAddress is only ever a label: see simulate.
const publicAddress = "93.184.215.14"

// simulate gives the box a network in which every dial reaches one loopback server,
// and returns the addresses that were asked for.
func simulate(t *testing.T, b *Box) (dialled func() []string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/go":
			http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
		case "/long":
			_, _ = io.WriteString(w, strings.Repeat("x", maxPage+100))
		case "/image":
			_, _ = io.WriteString(w, "\x89PNG\r\n\x1a\n")
		case "/gone":
			http.NotFound(w, r)
		default:
			_, _ = io.WriteString(w, `<html><head><style>p{}</style></head><body><script>no()</script><p>Fish &amp; <b>chips</b></p></body></html>`)
		}
	}))
	t.Cleanup(server.Close)
	names := map[string][]string{
		"public.test": {publicAddress}, "inner.test": {"10.0.0.1"}, "mixed.test": {"127.0.0.1", publicAddress}, "fickle.test": {publicAddress},
	}
	dials := make(chan string, 100)
	b.network = network{
		lookup: func(_ context.Context, _, host string) (found []netip.Addr, _ error) {
			for _, address := range names[host] {
				found = append(found, netip.MustParseAddr(address))
			}
			if host == "fickle.test" {
				names[host] = []string{"127.0.0.1"}
			}
			return found, nil
		},
		dial: func(_ context.Context, _, address string) (net.Conn, error) {
			dials <- address
			return net.Dial("tcp", server.Listener.Addr().String())
		},
		proxy: func(*http.Request) (*url.URL, error) { return url.Parse("http://proxy.test:3128") },
	}
	return func() (all []string) {
		for len(dials) > 0 {
			all = append(all, <-dials)
		}
		return slices.Compact(all)
	}
}

func TestFetch(t *testing.T) {
	b := newBox(t, nil)
	simulate(t, b)
	if got := use(t, b, `fetch {"url":"http://public.test/go?to=/page"}`); strings.TrimSpace(got) != "Fish & chips" {
		t.Errorf("got %q", got)
	}
	play(t, b,
		`fetch {"url":"http://public.test/long","offset":1000}`, "~go on with offset 2000]",
		`fetch {"url":"http://public.test/long","offset":5242800}`, "~cut at the limit of 5 MiB",
		`fetch {"url":"http://public.test/image"}`, "~not text but image/png",
		`fetch {"url":"http://public.test/gone"}`, "~404 Not Found",
		`fetch {"url":"file:///a"}`, "~http:// or https://",
	)
}

func TestFetchDialsOnlyPublicAddresses(t *testing.T) {
	b := newBox(t, nil)
	dialled := simulate(t, b)
	for _, host := range []string{
		"inner.test", "127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1",
		"[::1]", "[::]", "[fe80::1%25lo]", "[fd00::1]", "[::ffff:127.0.0.1]", "[::10.0.0.1]", "[64:ff9b::10.0.0.1]", "[64:ff9b:1::1]", "[2002:a00:1::]",
	} {
		play(t, b,
			`fetch {"url":"http://`+host+`/"}`, "~non-public",
			`fetch {"url":"http://public.test/go?to=`+url.QueryEscape("http://"+host+"/")+`"}`, "~non-public",
		)
	}
	play(t, b,
		`fetch {"url":"http://mixed.test/"}`, "~chips",
		`fetch {"url":"http://fickle.test/go?to=/again"}`, "~non-public",
	)
	if got := dialled(); !slices.Equal(got, []string{publicAddress + ":80"}) {
		t.Errorf("dialled %v", got)
	}
	play(t, b, `fetch {"url":"http://[64:ff9b::`+publicAddress+`]/"}`, "~chips")
}

func TestOperatorAllowsPrivateAddressesAndTheProxy(t *testing.T) {
	b := newBox(t, nil)
	dialled := simulate(t, b)
	b.config.AllowPrivateFetch = true
	play(t, b, `fetch {"url":"http://inner.test/"}`, "~chips")
	b.network.proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	play(t, b, `fetch {"url":"http://127.0.0.1/"}`, "~chips")
	if got := dialled(); !slices.Equal(got, []string{"proxy.test:3128", "127.0.0.1:80"}) {
		t.Errorf("dialled %v", got)
	}
}
