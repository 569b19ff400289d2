package login

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/dev/treetest"
)

var format = Tokens{
	Each: true, Access: "access", Refresh: "refresh", Account: "account", Expires: "expires", Unit: time.Millisecond,
	InUse: func(name string) bool { return name == "used" },
}

func entry(name, access, refresh string, left time.Duration) string {
	return fmt.Sprintf(`%q: {"access": %q, "refresh": %q, "expires": %d}`, name, access, refresh, time.Now().Add(left).UnixMilli())
}

func generation(n int, left time.Duration) string {
	return "{" + entry("used", fmt.Sprint("a", n), fmt.Sprint("r", n), left) + "}"
}

func jwt(user string, n int) string {
	return fmt.Sprintf("e30.%s.%d", base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"sub":%q}`, user)), n)
}

// hostFile is a link, as a dotfile manager makes it.
func hostFile(t *testing.T, text string) File {
	t.Helper()
	target, link := filepath.Join(t.TempDir(), "kept.json"), filepath.Join(t.TempDir(), "auth.json")
	treetest.Check(t, os.WriteFile(target, []byte(text), 0o600))
	treetest.Check(t, os.Symlink(target, link))
	return File{Path: link, Tokens: []Tokens{format}}
}

type launch struct {
	Copies
	copy File
}

func (l *launch) Open(string) (*os.Root, error) { return os.OpenRoot(filepath.Dir(l.copy.Path)) }

func (l *launch) write(text string) error { return os.WriteFile(l.copy.Path, []byte(text), 0o600) }

func newLaunch(t *testing.T) *launch {
	l := &launch{copy: File{Path: filepath.Join(t.TempDir(), "auth.json"), Tokens: []Tokens{format}}}
	t.Cleanup(func() { treetest.Check(t, l.Close()) })
	return l
}

func started(t *testing.T, host File) *launch {
	t.Helper()
	l := newLaunch(t)
	treetest.Check(t, l.Furnish(t.Context(), l, []File{host}))
	return l
}

func used(f File) grant { return grant{format: format, path: []string{"used"}}.in(parse(f.read())) }

func TestOnlyARefreshOfTheSameAccountGoesBack(t *testing.T) {
	object := func(entries ...string) string { return "{" + strings.Join(entries, ",") + "}" }
	mine := object(entry("used", jwt("me", 0), "r0", time.Hour))
	fresh := object(entry("used", jwt("me", 1), "r1", 2*time.Hour))
	writes := func(text string) func(*launch) error { return func(l *launch) error { return l.write(text) } }
	replaces := func(with func(path string) error) func(*launch) error {
		return func(l *launch) error { return errors.Join(os.Remove(l.copy.Path), with(l.copy.Path)) }
	}
	for name, tc := range map[string]struct {
		host string
		task func(*launch) error
		want string
	}{
		"a refresh":        {mine, writes(fresh), "r1"},
		"with more":        {mine, writes(`{"planted": {"refresh": "x"}, "used": {"planted": 1,` + fresh[len(`{"used": {`):]), "r1"},
		"another account":  {mine, writes(object(entry("used", jwt("other", 1), "r1", 2*time.Hour))), "r0"},
		"no account":       {mine, writes(generation(1, 2*time.Hour)), "r0"},
		"an older token":   {mine, writes(object(entry("used", jwt("me", 1), "r1", time.Minute))), "r0"},
		"a logout":         {mine, writes(object(entry("used", jwt("me", 1), "", 2*time.Hour))), "r0"},
		"opaque, when due": {generation(0, -time.Hour), writes(generation(1, time.Hour)), "r1"},
		"opaque, unasked":  {generation(0, time.Hour), writes(generation(1, 2*time.Hour)), "r0"},
		"a huge file":      {mine, writes(fresh + strings.Repeat(" ", maxLoginBytes)), "r0"},
		"a named pipe":     {mine, replaces(func(path string) error { return unix.Mkfifo(path, 0o600) }), "r0"},
		"a link":           {mine, replaces(func(path string) error { return os.Symlink(hostFile(t, fresh).Path, path) }), "r0"},
	} {
		host := hostFile(t, tc.host)
		l := started(t, host)
		treetest.Check(t, tc.task(l))
		treetest.Check(t, l.Close())
		if _, err := os.Readlink(host.Path); err != nil || used(host).refresh() != tc.want || strings.Contains(string(host.read()), "planted") {
			t.Errorf("%s: the host has %s; %v", name, host.read(), err)
		}
	}
}

func TestWhatTheUserDoesOnTheHostWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := hostFile(t, generation(0, -time.Hour))
		l := started(t, host)
		treetest.Check(t, os.WriteFile(host.Path, []byte(generation(7, time.Hour)), 0o600))
		treetest.Check(t, l.write(generation(1, 2*time.Hour)))
		time.Sleep(time.Second)
		if used(host).refresh() != "r7" || used(l.copy).refresh() != "r7" {
			t.Errorf("the host has %s, and the launch %s", host.read(), l.copy.read())
		}
	})
}

// Each launch calls its model at the same moments, and a refresh takes a while.
func TestLaunchesNeverRedeemATokenTwice(t *testing.T) {
	for name, left := range map[string]time.Duration{"expired at the start": -time.Hour, "ends on the way": 21 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			host := hostFile(t, generation(0, left))
			var redeemed atomic.Int32
			var working sync.WaitGroup
			for range 3 {
				l := newLaunch(t)
				working.Go(func() {
					if err := l.Furnish(t.Context(), l, []File{host}); err != nil {
						t.Error(err)
					}
					for range 2 {
						if used(l.copy).endsWithin(5*time.Minute, time.Now()) {
							redeemed.Add(1)
							time.Sleep(time.Second)
							_ = l.write(generation(1, 8*time.Hour))
						}
						l.Answered()
						time.Sleep(90 * time.Second)
					}
					if used(l.copy).refresh() != "r1" {
						t.Errorf("%s: a launch is left with %s", name, l.copy.read())
					}
				})
			}
			working.Wait()
			if redeemed.Load() != 1 || used(host).refresh() != "r1" {
				t.Errorf("%s: after %d refreshes the host has %s", name, redeemed.Load(), host.read())
			}
		})
	}
}

func TestATokenThatIsNotRefreshedHoldsNobodyUpForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waits := func(host File) time.Duration {
			began := time.Now()
			started(t, host)
			return time.Since(began)
		}
		unused := hostFile(t, "{"+entry("other", "a0", "r0", -time.Hour)+"}")
		if d := waits(unused) + waits(unused); d != 0 {
			t.Errorf("waited %s for a provider that is not in use", d)
		}
		host := hostFile(t, generation(0, -time.Hour))
		started(t, host).Answered()
		if d := waits(host); d > time.Second {
			t.Errorf("waited %s for a launch that does without the token", d)
		}
		if d := waits(host); d < turnPatience || d > turnPatience+time.Second {
			t.Errorf("waited %s for a silent launch", d)
		}
		stopped, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if l := newLaunch(t); !errors.Is(l.Furnish(stopped, l, []File{host}), context.DeadlineExceeded) {
			t.Error("a launch that was stopped waited on")
		}
	})
}

func TestTheBrokerRedeemsOnceAndSavesEvenForAToolThatIsGone(t *testing.T) {
	asked, answer := make(chan string, 3), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body)
		asked <- fmt.Sprint(parse(body)["refresh_token"])
		<-answer
		fmt.Fprint(w, `{"access_token": "a1", "refresh_token": "r1"}`)
	}))
	defer server.Close()
	host := hostFile(t, generation(0, time.Hour))
	ask := func(ctx context.Context) string {
		b, _ := StartBroker(host, server.URL, http.DefaultTransport)
		defer b.Close()
		question := strings.NewReader(`{"grant_type": "refresh_token", "refresh_token": "r0"}`)
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, b.URL(), question)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return ""
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return fmt.Sprint(parse(body)["refresh_token"])
	}
	var asking sync.WaitGroup
	killed, kill := context.WithCancel(t.Context())
	asking.Go(func() { ask(killed) })
	first := <-asked
	kill()
	for range 2 {
		asking.Go(func() {
			if got := ask(t.Context()); got != "r1" {
				t.Errorf("a later launch got %q", got)
			}
		})
	}
	close(answer)
	asking.Wait()
	if first != "r0" || len(asked) > 0 || used(host).refresh() != "r1" {
		t.Errorf("the server was asked for %s and %d more, and the host has %s", first, len(asked), host.read())
	}
}
