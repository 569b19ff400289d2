package web

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/submit"
	"github.com/heddle-run/heddle/runner"
)

func TestMain(m *testing.M) { embedded.Main(m, "sh", "git", "seq", "mkdir", "mv", "rm") }

func check(err error) { embedded.Check(err) }

func must[T any](value T, err error) T { return embedded.Must(value, err) }

// site is a page in front of a real controller, which has one runner.
type site struct {
	*Server
	t          *testing.T
	controller *embedded.Controller
	token      string
}

func newSite(t *testing.T) site {
	// The name of t.TempDir is too long for a socket.
	homeDir := home.Dir(must(os.MkdirTemp("", "heddle")))
	t.Cleanup(func() { check(os.RemoveAll(string(homeDir))) })
	controller := embedded.StartController(homeDir, controlplane.Config{Listen: "127.0.0.1:0"})
	t.Cleanup(controller.Stop)
	s := serveFor(t, caller.Options{Home: string(homeDir), NeverStart: true})
	s.controller = controller
	t.Cleanup(controller.StartRunner(runner.Config{Dir: homeDir.RunnerDir(), Slots: 2}))
	return s
}

func serveFor(t *testing.T, options caller.Options) site {
	conn := must(caller.Locate(options))
	t.Cleanup(func() { conn.Close() })
	check(conn.Connect(t.Context()))
	server, address, err := Listen("localhost:0", conn)
	check(err)
	s := site{Server: server, t: t, token: strings.TrimPrefix(address.Fragment, "token=")}
	t.Cleanup(embedded.Background(s.Serve))
	return s
}

func (s site) port() string { return strconv.Itoa(s.listener.Addr().(*net.TCPAddr).Port) }

func (s site) submit(text string) string {
	source := submit.Source{Data: []byte(text), Workspace: s.t.TempDir()}
	return must(submit.Start(s.t.Context(), s.conn, submit.Request{Source: source})).Run.GetId()
}

// request is what the page's own script would send.
func (s site) request(method, path string, form url.Values) *http.Request {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	origin := "http://" + s.listener.Addr().String()
	r := must(http.NewRequestWithContext(ctx, method, origin+path, strings.NewReader(form.Encode())))
	r.Header = http.Header{
		"Authorization": {"Bearer " + s.token}, "Origin": {origin}, "Content-Type": {"application/x-www-form-urlencoded"},
	}
	return r
}

func (s site) post(action string, form url.Values, status int, says string) {
	s.t.Helper()
	response := must(http.DefaultClient.Do(s.request(http.MethodPost, "/do/"+action, form)))
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(body, says) {
		s.t.Errorf("%s: %s %s; want %d and %q", action, response.Status, body, status, says)
	}
}

// reader reads a view's stream.
type reader struct {
	t      *testing.T
	socket *websocket.Conn
	// seen is the text of all updates so far.
	seen string
}

func (s site) watch(path string) *reader {
	socket, _, err := websocket.Dial(s.t.Context(), "ws://"+s.listener.Addr().String()+"/live"+path,
		&websocket.DialOptions{Subprotocols: []string{socketProtocol, s.token}})
	check(err)
	socket.SetReadLimit(-1)
	s.t.Cleanup(func() { _ = socket.CloseNow() })
	return &reader{t: s.t, socket: socket}
}

// until returns the next update that holds text.
func (r *reader) until(text string) update {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	for {
		var u update
		_, data, err := r.socket.Read(ctx)
		if err == nil {
			err = errors.Join(json.Unmarshal(data, &u), r.socket.Write(ctx, websocket.MessageText, nil))
		}
		if err != nil || u.End {
			r.t.Fatalf("waited for %q: %v\n%.6000s", text, err, r.seen)
		}
		news := u.Whole + strings.Join(u.Parts, "")
		r.seen += news
		if u.Log != nil {
			for _, line := range append(u.Log.Lines, u.Log.Open...) {
				news += line.Text + "\n"
			}
		}
		if strings.Contains(news, text) {
			return u
		}
	}
}
