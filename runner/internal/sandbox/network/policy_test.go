package network

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func only(hosts ...string) *heddlev1.HostList {
	return &heddlev1.HostList{Hosts: hosts}
}

// These are decisions alone. No packet goes to any of the addresses.
func TestConnectionVerdicts(t *testing.T) {
	listed := Rules{Network: only("example.com", "*.cdn.test", "203.0.113.7", "169.254.169.254", "localhost")}
	model := Rules{Network: only(), Endpoints: []string{"http://169.254.1.1:8080/v1", "https://api.test"}}
	for _, tc := range []struct {
		rules Rules
		to    string
		names []string
		want  Kind
	}{
		{Rules{}, "203.0.113.1:22", nil, 0},
		{Rules{}, "10.0.0.1:22", nil, 0},
		{Rules{}, "[fd00::1]:22", nil, 0},
		{Rules{}, "169.255.0.1:80", nil, 0},
		{Rules{}, "169.254.169.254:80", nil, LinkLocal},
		{Rules{}, "[::ffff:169.254.169.254]:80", nil, LinkLocal},
		{Rules{}, "[64:ff9b::169.254.169.254]:80", nil, LinkLocal},
		{Rules{}, "[fe80::1%eth0]:80", nil, LinkLocal},
		{Rules{}, "[fd00:ec2::254]:80", nil, LinkLocal},
		{Rules{}, "100.100.100.200:80", nil, LinkLocal},
		{Rules{}, "168.63.129.16:80", nil, LinkLocal},
		{Rules{}, "127.8.8.8:80", nil, HostLoopback},
		{Rules{}, "0.0.0.0:80", nil, HostLoopback},
		{Rules{}, "[::]:80", nil, HostLoopback},
		{Rules{}, "[::ffff:127.0.0.1]:80", nil, HostLoopback},
		{Rules{Ports: []uint32{80}}, "[::1]:80", nil, 0},
		{Rules{Ports: []uint32{80}}, "[::1]:81", nil, HostLoopback},
		{Rules{Ports: []uint32{80}}, "169.254.169.254:80", nil, LinkLocal},
		{listed, "203.0.113.7:22", nil, 0},
		{listed, "203.0.113.1:22", nil, Unlisted},
		{listed, "203.0.113.1:22", []string{"other.test", "example.com"}, 0},
		{listed, "203.0.113.1:22", []string{"a.b.cdn.test"}, 0},
		{listed, "203.0.113.1:22", []string{"cdn.test", "xcdn.test", "www.example.com", "example.com.test"}, Unlisted},
		{listed, "169.254.169.254:80", []string{"example.com"}, LinkLocal},
		{listed, "127.0.0.1:80", []string{"localhost"}, HostLoopback},
		{Rules{Network: only("*.1")}, "203.0.113.1:22", nil, Unlisted},
		{model, "169.254.1.1:8080", nil, 0},
		{model, "169.254.1.1:80", nil, LinkLocal},
		{model, "203.0.113.1:443", []string{"api.test"}, 0},
		{model, "203.0.113.1:80", []string{"api.test"}, Unlisted},
	} {
		got := newPolicy(tc.rules, nil).connection(netip.MustParseAddrPort(tc.to), tc.names)
		if got.refused != tc.want {
			t.Errorf("%s as %v under %v: got %+v, want kind %d", tc.to, tc.names, tc.rules, got, tc.want)
		}
	}
}

func TestProxyRequestVerdicts(t *testing.T) {
	p := newPolicy(Rules{
		Ports:     []uint32{3128, 5432},
		Network:   only("example.com", "proxy.test", "169.254.169.254"),
		Endpoints: []string{"https://api.test"},
		Proxies:   []string{"127.0.0.1:3128", "socks5h://user:word@proxy.test"},
	}, nil)
	for to, want := range map[target]Kind{
		{"example.com", 22}:     0,
		{"api.test", 443}:       0,
		{"localhost", 5432}:     0,
		{"api.test", 22}:        Unlisted,
		{"203.0.113.1", 443}:    Unlisted,
		{"169.254.169.254", 80}: LinkLocal,
		{"a.localhost", 22}:     HostLoopback,
		{"localhost", 3128}:     Unlisted,
		{"127.0.0.2", 3128}:     Unlisted,
		{"proxy.test", 1080}:    Unlisted,
	} {
		if got := p.request(to, nil); got.refused != want {
			t.Errorf("%v: got %+v, want kind %d", to, got, want)
		}
	}
	for host, want := range map[string]bool{
		"a-b_c.example.com": true, "::1": true, "3com": true,
		"127.1": false, "0x7f000001": false, "evil.test\x00.example.com": false, "a/b.example.com": false, "": false,
	} {
		if isPlain(host) != want {
			t.Errorf("isPlain(%q) is not %v", host, want)
		}
	}
}

func TestQuestions(t *testing.T) {
	p := newPolicy(Rules{Network: only("wiki", "db.corp.test"), Endpoints: []string{"http://llm"}}, []string{"corp.test"})
	for name, want := range map[string]string{
		"wiki": "wiki", "wiki.corp.test": "wiki", "db.corp.test": "db.corp.test", "llm.corp.test": "llm",
		"wiki.evil.test": "", "data.wiki.corp.test": "", "corp.test": "",
	} {
		if got, ok := p.question(name); ok != (want != "") || ok && got != want {
			t.Errorf("%s: got %q, %v; want %q", name, got, ok, want)
		}
	}
}

func TestUseIsBoundedAndKeepsTheHostsServers(t *testing.T) {
	r := newRecord()
	for i := range maxKept + 10 {
		r.reach(target{fmt.Sprint("a", i), 443})
		r.refuse(target{host: fmt.Sprint("b", i)}, Unlisted)
	}
	r.try(5432)
	use := r.use(nil, func() map[uint16]bool { return map[uint16]bool{5432: true} })
	record := use.Proto()
	if len(record.Reached) != maxListed || len(record.Refused) != maxListed || use.Omitted != 2*(maxKept+10-maxListed)+1 {
		t.Errorf("%d reached, %d refused, %d omitted", len(record.Reached), len(record.Refused), record.Omitted)
	}
	if !slices.IsSorted(record.Reached) || !slices.IsSorted(record.Refused) {
		t.Errorf("not sorted: %v", record)
	}
	if !slices.Contains(record.Refused, "localhost:5432") {
		t.Errorf("the host's server was left out: %v", record.Refused)
	}
}

func TestResolverFile(t *testing.T) {
	r := parseResolver([]byte("# nameserver 10.0.0.1\nnameserver 169.254.169.254 ; cloud\nnameserver fe80::1%eth0\n" +
		"domain old.test\nsearch A.test. b.test\noptions ndots:5 use-vc\nnameserver\n"))
	got := fmt.Sprint(r.servers, r.search, r.onlyTCP)
	if got != "[169.254.169.254:53 [fe80::1%eth0]:53] [a.test b.test] true" {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(parseResolver(nil).servers); got != "[127.0.0.1:53]" {
		t.Errorf("with no file: %s", got)
	}
}
