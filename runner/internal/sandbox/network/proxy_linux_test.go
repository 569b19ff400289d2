package network

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// pretendProxy serves HTTP and SOCKS5 on the host's loopback. It connects to nothing, and stands for the servers.
func pretendProxy(t *testing.T) {
	serve(listen(t, "127.0.0.1:3128"), func(conn *net.TCPConn) {
		p := newPeer(conn)
		if first, _ := p.Peek(1); string(first) == "\x16" {
			fmt.Fprint(conn, "tls")
			return
		} else if string(first) == "\x05" {
			p.take(1)
			p.takeCounted()
			p.send([]byte{5, 2})
			p.take(1)
			p.takeCounted()
			p.takeCounted()
			p.send([]byte{1, 0})
			if head := p.take(4); head != nil && head[3] == 1 {
				p.take(4)
			} else {
				p.takeCounted()
			}
			p.take(2)
			p.send([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		}
		for {
			r, err := http.ReadRequest(p.Reader)
			if err != nil {
				return
			}
			body, _ := io.ReadAll(r.Body)
			switch page := r.Host + r.URL.Path + string(body); {
			case r.Method == http.MethodConnect && r.Header.Get("Proxy-Authorization") == "":
				fmt.Fprint(conn, "HTTP/1.1 407 Log in\r\nProxy-Authenticate: Basic realm=x\r\nContent-Length: 0\r\n\r\n")
			case r.Method == http.MethodConnect:
				fmt.Fprint(conn, "HTTP/1.1 200 Connected\r\n\r\n")
			default:
				fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(page), page)
			}
			if r.URL.Path == "/last" {
				return
			}
		}
	})
}

func TestProxyIsNoWayAroundTheList(t *testing.T) {
	if !onHost(t) {
		return
	}
	serveZone(t)
	pretendProxy(t)
	s := newSandbox(t, Rules{Network: only("web.test"), Proxies: []string{"http://127.0.0.1:3128"}})
	for _, way := range []string{
		"-x http://127.0.0.1:3128",
		"-x http://127.0.0.1:3128 -H Expect:100-continue",
		"-x http://u:p@127.0.0.1:3128 --proxytunnel --proxy-anyauth",
		"-x socks5h://u:p@127.0.0.1:3128",
		"-x socks5://u:p@127.0.0.1:3128 -4",
	} {
		curl := strings.Fields("curl -sSf -d +body " + way)
		if out, _ := s.run(append(curl, "web.test/a", "web.test/b")...); out != "web.test/a+bodyweb.test/b+body" {
			t.Errorf("%s: %s", way, out)
		}
		if out, ok := s.run(append(curl, "web.test/a", "other.test/b")...); ok || strings.Contains(out, "/b+body") {
			t.Errorf("%s reached an unlisted host: %s", way, out)
		}
	}
	s.wantUse([]string{"127.0.0.1:3128", "web.test:80"},
		Refusal{"other.test", 0, Unlisted}, Refusal{"other.test", 80, Unlisted})

	// converse sends requests on one connection, and gives the status of each answer until it is closed.
	converse := func(requests ...string) string {
		conn := s.dial("127.0.0.1:3128")
		fmt.Fprint(conn, strings.Join(requests, ""))
		var statuses []int
		for answers := bufio.NewReader(conn); ; {
			if _, err := answers.Peek(1); err != nil {
				return fmt.Sprint(statuses, err)
			}
			answer, err := http.ReadResponse(answers, nil)
			check(t, err)
			_, err = io.Copy(io.Discard, answer.Body)
			check(t, err)
			statuses = append(statuses, answer.StatusCode)
		}
	}
	for want, requests := range map[string][]string{
		"[407 403] EOF": {"CONNECT web.test:443 HTTP/1.1\r\n\r\n", "CONNECT other.test:443 HTTP/1.1\r\n\r\n"},
		"[403] EOF":     {"GET http://other.test/ HTTP/1.1\r\nHost: web.test\r\n\r\n"},
		"[200] EOF":     {"GET http://web.test/last HTTP/1.1\r\nHost: web.test\r\n\r\n"},
	} {
		if got := converse(requests...); got != want {
			t.Errorf("%q: got %s, want %s", requests, got, want)
		}
	}
}

func TestProxyThatCannotBeRead(t *testing.T) {
	if !onHost(t) {
		return
	}
	pretendProxy(t)
	s := newSandbox(t, Rules{})
	for _, tc := range []struct {
		rules Rules
		want  string
	}{
		{Rules{}, "tls"},
		{Rules{Network: only("web.test")}, ""},
		{Rules{Network: only("localhost")}, "tls"},
	} {
		tc.rules.Proxies = []string{"https://localhost:3128"}
		s.allow(tc.rules)
		conn := s.dial("127.0.0.1:3128")
		fmt.Fprint(conn, "\x16")
		if got, _ := io.ReadAll(conn); string(got) != tc.want {
			t.Errorf("under %v: got %q, want %q", tc.rules.Network, got, tc.want)
		}
	}
}

func TestNarrowingCutsATunnel(t *testing.T) {
	if !onHost(t) {
		return
	}
	pretendProxy(t)
	rules := Rules{Proxies: []string{"localhost:3128"}}
	s := newSandbox(t, rules)
	conn := s.dial("127.0.0.1:3128")
	fmt.Fprint(conn, "CONNECT other.test:443 HTTP/1.1\r\nProxy-Authorization: x\r\n\r\n")
	_, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	rules.Network = only("web.test")
	s.allow(rules)
	wantReset(t, conn)
}
