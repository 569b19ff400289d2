package network

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestReachesWhatTheHostReaches(t *testing.T) {
	if !onHost(t) {
		return
	}
	serveZone(t)
	serve(listen(t, web4+":22"), say("four"))
	serve(listen(t, "["+web6+"]:22"), say("six"))
	serve(listen(t, other4+":22"), say("other"))
	serve(listen(t, filed4+":22"), say("filed"))
	s := newSandbox(t, Rules{})
	if got := s.lookUp("web.test"); !slices.Equal(got, []string{web4, web6}) {
		t.Fatalf("web.test is at %v", got)
	}
	if got := s.lookUp("many.test"); len(got) != 200 {
		t.Fatalf("an answer too large for UDP gave %d addresses", len(got))
	}
	s.hears(web4+":22", "four")
	s.hears("["+web6+"]:22", "six")
	s.hears("[::ffff:"+other4+"]:22", "other")
	s.hears(filed4+":22", "filed")
	// A closed port, and networks to which the host has no route.
	s.isRefused(web4 + ":23")
	s.isRefused("[" + web6 + "]:23")
	s.isRefused("203.0.113.1:22")
	s.isRefused("[2001:db8:1::1]:22")
	s.wantUse([]string{other4 + ":22", "filed.test:22", "web.test:22"})
}

func TestCurlWorksByName(t *testing.T) {
	if !onHost(t) {
		return
	}
	serveZone(t)
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "page of ", r.Host) })
	go func() { _ = http.Serve(listen(t, "[::]:80"), page) }()
	s := newSandbox(t, Rules{Network: only("web.test", "wiki", "filed.test")})
	for _, args := range [][]string{{"-4", "web.test"}, {"-6", "web.test"}, {"-4", "wiki"}, {"-4", "filed.test"}} {
		if out, _ := s.run("curl", "-sS", args[0], args[1]); out != "page of "+args[1] {
			t.Errorf("curl %v: %s", args, out)
		}
	}
	if out, ok := s.run("curl", "-sS", "other.test"); ok {
		t.Errorf("curl reached an unlisted host: %s", out)
	}
	s.wantUse([]string{"filed.test:80", "web.test:80", "wiki:80"}, Refusal{"other.test", 0, Unlisted})
}

func TestHalfClosesAndResetsCarryThrough(t *testing.T) {
	if !onHost(t) {
		return
	}
	server := listen(t, web4+":7")
	s := newSandbox(t, Rules{})
	connect := func() (task, remote *net.TCPConn) {
		task = s.dial(web4 + ":7")
		remote, err := server.AcceptTCP()
		check(t, err)
		check(t, remote.SetDeadline(time.Now().Add(patience)))
		return task, remote
	}
	sent := make([]byte, 8<<20)
	_, _ = rand.Read(sent)
	for _, taskFirst := range []bool{true, false} {
		first, second := connect()
		if !taskFirst {
			first, second = second, first
		}
		for _, way := range [][2]*net.TCPConn{{first, second}, {second, first}} {
			go func() {
				_, _ = way[0].Write(sent)
				_ = way[0].CloseWrite()
			}()
			if got, err := io.ReadAll(way[1]); err != nil || !bytes.Equal(got, sent) {
				t.Fatalf("got %d bytes of %d, %v", len(got), len(sent), err)
			}
		}
	}
	task, remote := connect()
	abort(remote)
	wantReset(t, task)
	task, remote = connect()
	abort(task)
	wantReset(t, remote)
}

func wantReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, unix.ECONNRESET) {
		t.Fatalf("read: %v; want a reset", err)
	}
}

func wantEcho(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Write([]byte("x"))
	check(t, err)
	_, err = conn.Read(make([]byte, 1))
	check(t, err)
}

func TestOwnServerAndRemoteOneShareAPort(t *testing.T) {
	if !onHost(t) {
		return
	}
	serve(listen(t, web4+":5432"), say("remote"))
	serve(listen(t, "["+web6+"]:5432"), say("remote"))
	s := newSandbox(t, Rules{})
	own, err := s.listen("[::]:5432")
	check(t, err)
	serve(own, say("own"))
	for _, addr := range []netip.Addr{loopback4, loopback6, own4, own6} {
		s.hears(netip.AddrPortFrom(addr, 5432).String(), "own")
		s.isRefused(netip.AddrPortFrom(addr, 5433).String())
	}
	s.hears(web4+":5432", "remote")
	s.hears("["+web6+"]:5432", "remote")
	s.isRefused(other4 + ":5432")
	s.isRefused("[2001:db8:1::1]:5432")
	if _, err := s.listen(web4 + ":8000"); !errors.Is(err, unix.EADDRNOTAVAIL) {
		t.Errorf("listening on a foreign address: %v", err)
	}
}

func TestHostLoopback(t *testing.T) {
	if !onHost(t) {
		return
	}
	serve(listen(t, "127.0.0.1:5432"), say("host"))
	serve(listen(t, "[::1]:6379"), say("host"))
	serve(listen(t, "0.0.0.0:8000"), say("host"))
	serve(listen(t, web4+":9000"), say("not on the loopback"))
	s := newSandbox(t, Rules{})
	if s.Listening(5432) || s.Listening(6379) {
		t.Fatal("the host's server counts as listening inside")
	}
	s.wantUse(nil)
	for _, address := range []string{"0.0.0.0:5432", "[::1]:6379", "127.0.0.9:8000", "127.0.0.1:9000", "[::1]:1"} {
		s.isRefused(address)
	}
	database, cache := Refusal{"localhost", 5432, HostLoopback}, Refusal{"localhost", 6379, HostLoopback}
	s.wantUse(nil, database, cache, Refusal{"localhost", 8000, HostLoopback})

	// The task was only waiting for its own server.
	own, err := s.listen("[::1]:8000")
	check(t, err)
	serve(own, say("own"))
	if !s.Listening(8000) {
		t.Fatal("the task's server does not count as listening")
	}
	s.hears("[::1]:8000", "own")
	s.wantUse(nil, database, cache)
	if err := s.Allow(t.Context(), Rules{Ports: []uint32{8000}}); err == nil || !strings.Contains(err.Error(), "8000") {
		t.Fatalf("opening the port of the task's server: %v", err)
	}

	s.Reset()
	s.allow(Rules{Ports: []uint32{5432, 6379, 7000}, Network: only()})
	s.hears("127.0.0.1:5432", "host")
	s.hears("[::1]:6379", "host")
	s.isRefused("[::1]:5432")
	s.isRefused("127.0.0.1:7000")
	if s.Listening(5432) {
		t.Fatal("an open port of the host counts as listening inside")
	}
	s.wantUse([]string{"localhost:5432", "localhost:6379"})
}

func TestEndpointsWorkWithNoNetwork(t *testing.T) {
	if !onHost(t) {
		return
	}
	serveZone(t)
	for _, port := range []string{"443", "22", "1001", "1002", "1003", "1004"} {
		serve(listen(t, "[::]:"+port), say(port))
	}
	s := newSandbox(t, Rules{Network: only(), Endpoints: []string{
		"https://Web.Test/v1", "http://localhost:1001", "http://model.home.test:1002", "http://box:1003",
		"http://0.0.0.0:1004", "::nonsense",
	}})
	s.lookUp("web.test")
	s.lookUp("model.home.test")
	s.hears(web4+":443", "443")
	s.hears("[::1]:1001", "1001")
	s.hears("127.0.0.1:1002", "1002")
	s.hears("127.0.1.1:1003", "1003")
	s.hears("0.0.0.0:1004", "1004")
	s.isRefused(web4 + ":22")
	s.wantUse([]string{"box:1003", "localhost:1001", "localhost:1004", "model.home.test:1002", "web.test:443"},
		Refusal{"web.test", 22, Unlisted})
}

func TestHostList(t *testing.T) {
	if !onHost(t) {
		return
	}
	asked := serveZone(t)
	serve(listen(t, "[::]:7"), echo)
	s := newSandbox(t, Rules{Network: only("*.cdn.test", web6)})
	s.isRefused(web4 + ":7") // No name has given it yet.
	if got := s.lookUp("secret.other.test"); got != nil {
		t.Fatalf("an unlisted name is at %v", got)
	}
	s.lookUp("A.CDN.test")
	byName, byAddress := s.dial(web4+":7"), s.dial("["+web6+"]:7")
	s.isRefused(filed4 + ":7")
	if got := asked(); !slices.Equal(got, []string{"a.cdn.test"}) {
		t.Fatalf("the host's name server was asked for %v", got)
	}
	s.wantUse([]string{"[" + web6 + "]:7", "a.cdn.test:7"},
		Refusal{web4, 7, Unlisted}, Refusal{"filed.test", 7, Unlisted}, Refusal{"secret.other.test", 0, Unlisted})

	s.allow(Rules{Network: only(web6)})
	wantReset(t, byName)
	wantEcho(t, byAddress)
	s.isRefused(web4 + ":7")
}

func TestUDPFailsAtOnce(t *testing.T) {
	if !onHost(t) {
		return
	}
	s := newSandbox(t, Rules{})
	for _, address := range []string{web4 + ":443", web4 + ":53", "[" + web6 + "]:443"} {
		if _, err := s.connect(unix.SOCK_DGRAM, address, patience); !errors.Is(err, unix.ENETUNREACH) {
			t.Errorf("UDP to %s: %v", address, err)
		}
	}
	// The loopback has UDP, and a program can learn its own address in the usual way.
	for _, address := range []string{"127.0.0.1:8125", "[::1]:8125", web4 + ":80"} {
		_, err := s.connect(unix.SOCK_DGRAM, address, patience)
		check(t, err)
	}
}

// Some programs try only the first address, and many hosts have no IPv6.
func TestIPv4ComesFirst(t *testing.T) {
	if !onHost(t) {
		return
	}
	serveZone(t)
	out, _ := newSandbox(t, Rules{}).run("getent", "ahosts", "web.test")
	if !strings.HasPrefix(out, web4) || !strings.Contains(out, web6) {
		t.Errorf("getent: %s", out)
	}
}

func TestHasANetworkCard(t *testing.T) {
	if !onHost(t) {
		return
	}
	s := newSandbox(t, Rules{})
	if out, ok := s.run("ip", "link", "add", "type", "veth"); !ok {
		t.Skip(out)
	}
	if out, _ := s.run("hostname", "-I"); strings.TrimSpace(out) != own4.String() {
		t.Errorf("hostname -I: %s", out)
	}
}

func openFiles(t *testing.T) int {
	files, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(files)
}

func TestResetLeavesNothing(t *testing.T) {
	if !onHost(t) {
		return
	}
	serveZone(t)
	remote := listen(t, web4+":7000")
	listen(t, "127.0.0.1:7001")
	s := newSandbox(t, Rules{})
	before := openFiles(t)
	s.allow(Rules{Ports: []uint32{7001}, Network: only("web.test")})
	s.lookUp("web.test")
	conns := []*net.TCPConn{s.dial(web4 + ":7000"), s.dial("127.0.0.1:7001")}
	// A server that hangs up first would leave its port in TIME_WAIT.
	own, err := s.listen("0.0.0.0:7002")
	check(t, err)
	client := s.dial("127.0.0.1:7002")
	served, err := own.Accept()
	check(t, err)
	served.Close()
	client.Close()
	own.Close()

	s.Reset()
	for _, conn := range conns {
		wantReset(t, conn)
		conn.Close()
	}
	s.wantUse(nil)
	s.isRefused(web4 + ":7000")
	s.allow(Rules{Network: only("web.test")})
	s.isRefused(web4 + ":7000") // The name is forgotten.
	if after := openFiles(t); after > before {
		t.Errorf("%d files are open, after %d", after, before)
	}
	for _, address := range []string{"[::]:7000", "[::]:7001", "[::]:7002"} {
		_, err := s.listen(address)
		check(t, err)
	}
	far, err := remote.Accept()
	check(t, err)
	wantReset(t, far)
}

func TestManyConnectsAtOnce(t *testing.T) {
	if !onHost(t) {
		return
	}
	serve(listen(t, web4+":7"), say("hello"))
	s := newSandbox(t, Rules{})
	var clients sync.WaitGroup
	for range 50 {
		clients.Go(func() {
			for range 10 {
				conn, err := s.connect(unix.SOCK_STREAM, web4+":7", patience)
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := io.ReadAll(conn); string(got) != "hello" || err != nil {
					t.Errorf("got %q, %v", got, err)
				}
				conn.Close()
			}
		})
	}
	clients.Wait()
}

func TestConnectionsAreLimited(t *testing.T) {
	if !onHost(t) {
		return
	}
	serve(listen(t, web4+":7"), echo)
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 300, Max: 300}))
	s, neighbour := newSandbox(t, Rules{}), newSandbox(t, Rules{})
	var last net.Conn
	for range 10 {
		last = s.dial(web4 + ":7")
	}
	if _, err := s.connect(unix.SOCK_STREAM, web4+":7", 100*time.Millisecond); err == nil {
		t.Fatal("a connect beyond the limit did not wait")
	}
	wantEcho(t, neighbour.dial(web4+":7"))
	last.Close()
	wantEcho(t, s.dial(web4+":7"))
}

func BenchmarkGateway(b *testing.B) {
	if os.Getenv(stageVariable) != "host" {
		fmt.Print(runOnHost(b, os.Getuid(), "-test.run=^$", "-test.bench=Gateway", "-test.benchtime=300x"))
		b.SkipNow()
	}
	b.Run("ConfigureAndOpen", func(b *testing.B) {
		var total time.Duration
		for b.Loop() {
			s := newSandbox(b, Rules{})
			total += s.setUp
			s.stop()
		}
		b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	})
	for _, endpoint := range []string{"https://web.test", "http://127.0.0.1:8000"} {
		b.Run("AllowAndReset/"+strings.Split(endpoint, "//")[1], func(b *testing.B) {
			s := newSandbox(b, Rules{})
			for b.Loop() {
				s.allow(Rules{Endpoints: []string{endpoint}})
				s.Use()
				s.Reset()
			}
		})
	}
	b.Run("Connect", func(b *testing.B) {
		serve(listen(b, web4+":7"), say("hello"))
		s := newSandbox(b, Rules{})
		for b.Loop() {
			s.hears(web4+":7", "hello")
		}
	})
	b.Run("Download", func(b *testing.B) {
		block := make([]byte, 4<<20)
		serve(listen(b, web4+":19"), func(conn *net.TCPConn) {
			for err := error(nil); err == nil; {
				_, err = conn.Write(block)
			}
		})
		conn := newSandbox(b, Rules{}).dial(web4 + ":19")
		got := make([]byte, len(block))
		b.SetBytes(int64(len(got)))
		for b.Loop() {
			_, err := io.ReadFull(conn, got)
			check(b, err)
		}
	})
}
