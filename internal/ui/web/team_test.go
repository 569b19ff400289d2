package web

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/dev/certtest"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/access"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/submit"
	"github.com/heddle-run/heddle/internal/user/triggers"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner"
)

// team is a controller that serves its page over TLS.
type team struct {
	*Server
	t          *testing.T
	url        string
	client     *http.Client
	admin      *caller.Conn
	controller *embedded.Controller
}

func newTeam(t *testing.T, config controlplane.Config) team {
	pair := certtest.Write(t, t.TempDir())
	return serveTeam(t, config, Team{Address: "127.0.0.1:0", CertFile: pair.CertFile, KeyFile: pair.KeyFile}, pair.Client)
}

func serveTeam(t *testing.T, config controlplane.Config, settings Team, client *http.Client) team {
	homeDir := home.Dir(must(os.MkdirTemp("", "heddle")))
	t.Cleanup(func() { check(os.RemoveAll(string(homeDir))) })
	conn := caller.ForPage(homeDir)
	server, pageURL, err := ListenForTeam(settings, conn)
	check(err)
	config.Listen = "127.0.0.1:0"
	config.PageURL = pageURL
	controller := embedded.StartController(homeDir, config)
	t.Cleanup(controller.Stop)
	check(conn.Connect(t.Context()))
	t.Cleanup(func() { conn.Close() })
	t.Cleanup(embedded.Background(server.Serve))
	admin := controller.Admin()
	t.Cleanup(func() { admin.Close() })
	return team{Server: server, t: t, url: pageURL, client: client, admin: admin, controller: controller}
}

// join logs a member in under a name that its token fixes.
func (tm team) join(name, kind string) *caller.Conn {
	request := &heddlev1.CreateTokenRequest{Name: name, Uses: 1, Ttl: durationpb.New(time.Hour), Ci: kind == "ci"}
	request.Kind = must(words.Parse[heddlev1.CallerKind](strings.Replace(kind, "ci", "user", 1)))
	token := must(access.CreateToken(tm.t.Context(), tm.admin, request)).GetText()
	conn := must(caller.Locate(caller.Options{Home: tm.t.TempDir(), Token: token}))
	tm.t.Cleanup(func() { conn.Close() })
	check(conn.Connect(tm.t.Context()))
	return conn
}

func (tm team) link(of *caller.Conn) string {
	return must(access.CreateLink(tm.t.Context(), of, "", 0)).GetLink()
}

// send makes the request that the page's own script would, unless spoil changes it.
func (tm team) send(method, path, session string, form url.Values, spoil ...func(*http.Request)) (int, string) {
	r := must(http.NewRequestWithContext(tm.t.Context(), method, tm.url+path, strings.NewReader(form.Encode())))
	r.Header.Set("Origin", tm.url)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if session != "" {
		r.Header.Set("Authorization", "Bearer "+session)
	}
	for _, change := range spoil {
		change(r)
	}
	response := must(tm.client.Do(r))
	defer response.Body.Close()
	if len(response.Cookies()) > 0 {
		tm.t.Errorf("%s sets a cookie, which another site's request would carry", path)
	}
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (tm team) want(status int, says, method, path, session string, form url.Values) string {
	tm.t.Helper()
	got, body := tm.send(method, path, session, form)
	if got != status || !strings.Contains(body, says) {
		tm.t.Fatalf("%s %s: %d %s; want %d and %q", method, path, got, body, status, says)
	}
	return body
}

func (tm team) signIn(link string) string {
	tm.t.Helper()
	var reply signedIn
	body := tm.want(http.StatusOK, "session", "POST", "/sign-in", "", url.Values{"link": {link}, "secret": {rand.Text()}})
	check(json.Unmarshal([]byte(body), &reply))
	return reply.Session
}

func (tm team) watch(path, session string) *reader {
	socket, _, err := websocket.Dial(tm.t.Context(), tm.url+"/live"+path, &websocket.DialOptions{
		HTTPClient: tm.client, HTTPHeader: http.Header{"Origin": {tm.url}}, Subprotocols: []string{socketProtocol, session},
	})
	check(err)
	socket.SetReadLimit(-1)
	tm.t.Cleanup(func() { _ = socket.CloseNow() })
	return &reader{t: tm.t, socket: socket}
}

func (tm team) submit(owner *caller.Conn, plan string) string {
	source := submit.Source{Data: []byte(plan), Workspace: tm.t.TempDir()}
	return must(submit.Start(tm.t.Context(), owner, submit.Request{Source: source})).Run.GetId()
}

// addTrigger makes a repository for it, and starts the runner that fetches that.
func (tm team) addTrigger(owner *caller.Conn, name string) {
	dir := tm.t.TempDir()
	check(os.WriteFile(filepath.Join(dir, "heddle.yaml"), []byte("tasks: [{id: t, run: 'true'}]"), 0o600))
	for _, command := range []string{"init -q", "add .", "-c user.name=T -c user.email=t@example.com commit -qm Start"} {
		check(exec.Command("git", append([]string{"-C", dir}, strings.Fields(command)...)...).Run())
	}
	spec := &heddlev1.TriggerSpec{Name: name, Repo: "file://" + dir, PlanPath: "heddle.yaml", Cron: "@every 24h"}
	tm.t.Cleanup(tm.controller.StartRunner(runner.Config{Dir: tm.controller.Home.RunnerDir(), Repos: []string{spec.GetRepo()}}))
	fleet := tm.watch("/fleet", tm.signIn(tm.link(owner)))
	fleet.until("online")
	must(triggers.Add(tm.t.Context(), owner, spec))
}

// awaitCut fails unless the server closes the socket.
func (r *reader) awaitCut() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	var err error
	for err == nil {
		_, _, err = r.socket.Read(ctx)
	}
	if ctx.Err() != nil {
		r.t.Fatal("the stream went on")
	}
}

const approvalPlan = "{workspace: {mode: none}, tasks: [{id: ship, approval: 'Secret question?'}]}"

// deniedTo says which kinds each change is refused to, for a run and a trigger of somebody else's.
var deniedTo = map[string]string{
	"/do/approve": "viewer",
	"/do/reject":  "viewer",
	"/do/retry":   "viewer",
	"/do/tell":    "viewer",
	"/do/cancel":  "viewer user",
	"/do/fire":    "viewer user",
	"/do/pause":   "viewer user",
	"/do/resume":  "viewer user",
	"/sign-out":   "",
}

func TestEveryRouteAgainstEveryCallerAndAnotherSite(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, controlplane.Config{})
	owner := tm.join("owner", "user")
	tm.addTrigger(owner, "nightly")
	members := map[string]*caller.Conn{}
	for _, kind := range []string{"viewer", "user", "admin"} {
		members[kind] = tm.join(kind, kind)
	}
	revoked := tm.signIn(tm.link(tm.join("gone", "admin")))
	must(access.RevokeMember(t.Context(), tm.admin, "gone", false))
	signedOut := tm.signIn(tm.link(members["admin"]))
	tm.want(http.StatusOK, "Signed out", "POST", "/sign-out", signedOut, nil)
	unspent := tm.link(members["admin"])
	holder, _, _ := strings.Cut(unspent, ".")
	strangers := map[string]string{
		"nobody": "", "revoked": revoked, "signed out": signedOut, "a link": unspent,
		"a member's id": holder, "a guess": holder + "." + rand.Text(), "the socket's admin": "admin", "junk": "é.\t.",
	}

	for _, route := range tm.routes() {
		method, pattern, _ := strings.Cut(route.pattern, " ")
		fresh := func() (path string, form url.Values) {
			run := tm.submit(owner, approvalPlan)
			path = strings.NewReplacer("{$}", "", "{run}", run, "{tab}", "tasks").Replace(pattern)
			return path, url.Values{"run": {run}, "task": {"ship"}, "round": {"1"}, "comment": {"Yes."}, "trigger": {"nightly"}}
		}
		path, form := fresh()
		for who, session := range strangers {
			status, body := tm.send(method, path, session, form)
			if !route.public && status != http.StatusUnauthorized || strings.Contains(body, "Secret question") {
				t.Errorf("%s by %s: %d %s", route.pattern, who, status, body)
			}
		}
		session := tm.signIn(tm.link(members["admin"]))
		for how, spoil := range map[string]func(*http.Request){
			"another site":          func(r *http.Request) { r.Header.Set("Origin", "https://example.invalid") },
			"another port":          func(r *http.Request) { r.Header.Set("Origin", "https://127.0.0.1:1") },
			"the site in the clear": func(r *http.Request) { r.Header.Set("Origin", "http://"+r.Host) },
			"a sandbox":             func(r *http.Request) { r.Header.Set("Origin", "null") },
			"a rebound name": func(r *http.Request) {
				r.Host = "example.invalid"
				r.Header.Set("Origin", "https://example.invalid")
			},
		} {
			if status, _ := tm.send(method, path, session, form, spoil); status != http.StatusForbidden &&
				status != http.StatusMisdirectedRequest {
				t.Errorf("%s from %s: %d", route.pattern, how, status)
			}
		}
		if !runs.Running(must(runs.Get(t.Context(), owner, form.Get("run")))) {
			t.Errorf("a refused %s ended the run", route.pattern)
		}
		if route.public {
			continue
		}
		denied, listed := deniedTo[pattern]
		if method != "GET" && !listed {
			t.Errorf("deniedTo lacks %s", pattern)
		}
		for kind, conn := range members {
			if method != "GET" {
				path, form = fresh()
			}
			session := tm.signIn(tm.link(conn))
			if view, live := strings.CutPrefix(path, "/live"); live {
				tm.watch(view+"?task=ship", session).until("<")
				continue
			}
			status, body := tm.send(method, path, session, form)
			if (status == http.StatusForbidden) != strings.Contains(denied, kind) || status == http.StatusUnauthorized {
				t.Errorf("%s by a %s: %d %s", route.pattern, kind, status, body)
			}
		}
	}
}

func TestALinkIsSpentOnceAndNeverByLooking(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, controlplane.Config{})
	ada := tm.join("ada", "user")
	link := tm.link(ada)
	secret := url.Values{"link": {link}, "secret": {rand.Text()}}
	tm.want(http.StatusMethodNotAllowed, "", "GET", "/sign-in?"+secret.Encode(), "", nil)
	if body := tm.want(http.StatusOK, `"ada"`, "POST", "/sign-in", "", url.Values{"link": {link}}); strings.Contains(body, "session") {
		t.Errorf("asking whose link it is gave %s", body)
	}
	first := tm.want(http.StatusOK, "session", "POST", "/sign-in", "", secret)
	tm.want(http.StatusOK, first, "POST", "/sign-in", "", secret)
	tm.want(http.StatusUnauthorized, "has been used", "POST", "/sign-in", "", url.Values{"link": {link}, "secret": {rand.Text()}})

	run := tm.submit(tm.admin, "{workspace: {mode: none}, tasks: [{id: ship, approval: 'Go?', approvers: ada}]}")
	decision := url.Values{"run": {run}, "task": {"ship"}, "round": {"1"}}
	tm.want(http.StatusForbidden, "only ada may", "POST", "/do/approve", tm.signIn(tm.link(tm.admin)), decision)
	given := must(access.CreateLink(t.Context(), tm.admin, "ada", 0)).GetLink()
	tm.want(http.StatusOK, "Approved", "POST", "/do/approve", tm.signIn(given), decision)
	if by := must(runs.Task(t.Context(), ada, run, "ship")).GetAttempts()[0].GetDecidedBy(); by != "ada" {
		t.Errorf("it was decided by %q", by)
	}
}

func TestWhoGetsALink(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, controlplane.Config{})
	user, job := tm.join("ada", "user"), tm.join("job", "ci")
	tm.join("twice", "user")
	tm.join("twice", "admin")
	const viewer, machine = heddlev1.CallerKind_CALLER_KIND_VIEWER, heddlev1.CallerKind_CALLER_KIND_RUNNER
	for _, tc := range []struct {
		by     *caller.Conn
		member string
		kind   heddlev1.CallerKind
		want   string
	}{
		{user, "twice", 0, "only an admin"},
		{user, "cy", viewer, "only an admin"},
		{job, "", 0, "CI job"},
		{tm.admin, "job", 0, "CI job"},
		{tm.admin, "cy", 0, "no member is named"},
		{tm.admin, "cy", machine, "only people"},
		{tm.admin, "c y", viewer, "not a name"},
		{tm.admin, "twice", 0, "matches 2 members"},
		{tm.admin, "cy", viewer, "for cy, a viewer"},
		{tm.admin, "cy", 0, "for cy, a viewer"},
	} {
		link, err := access.CreateLink(t.Context(), tc.by, tc.member, tc.kind)
		got := fmt.Sprintf("for %s, a %s", link.GetMember().GetName(), words.Of(link.GetMember().GetKind()))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%q: %s; want %q", tc.member, got, tc.want)
		}
	}
}

func TestOpenViewsEndWithTheirSession(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, controlplane.Config{})
	ada := tm.join("ada", "user")
	run := tm.submit(ada, approvalPlan)
	phone, laptop := tm.signIn(tm.link(ada)), tm.signIn(tm.link(ada))
	onPhone, onLaptop := tm.watch("/runs/"+run, phone), tm.watch("/runs/"+run, laptop)
	onPhone.until("Secret question")
	onLaptop.until("Secret question")
	tm.want(http.StatusOK, "", "POST", "/sign-out", phone, nil)
	onPhone.awaitCut()
	tm.want(http.StatusOK, "", "POST", "/do/approve", laptop, url.Values{"run": {run}, "task": {"ship"}, "round": {"1"}})
	onLaptop.until("succeeded")

	fleet := tm.watch("/fleet", laptop)
	fleet.until("<")
	unspent := tm.link(ada)
	must(access.RevokeMember(t.Context(), tm.admin, "ada", false))
	fleet.awaitCut()
	tm.want(http.StatusUnauthorized, "has been used", "POST", "/sign-in", "", url.Values{"link": {unspent}})

	brief := newTeam(t, controlplane.Config{SessionLifetime: 3 * time.Second})
	session := brief.signIn(brief.link(brief.admin))
	brief.watch("/fleet", session).awaitCut()
	brief.want(http.StatusUnauthorized, "has ended", "GET", "/admitted", session, nil)
}

func TestThePageByItselfOnlyReads(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, controlplane.Config{})
	run := must(runs.Get(t.Context(), tm.conn, tm.submit(tm.admin, approvalPlan)))
	if err := runs.Cancel(t.Context(), tm.conn, run, ""); !errors.Is(err, caller.ErrDenied) {
		t.Errorf("a call without a session: %v", err)
	}
}

func TestBehindAProxy(t *testing.T) {
	t.Parallel()
	var inner *url.URL
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(inner) }})
	tm := serveTeam(t, controlplane.Config{}, Team{Address: "127.0.0.1:0", URL: "https://" + proxy.Listener.Addr().String() + "/"}, nil)
	inner = &url.URL{Scheme: "http", Host: tm.listener.Addr().String()}
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	tm.client = proxy.Client()
	tm.watch("/runs/"+tm.submit(tm.admin, approvalPlan), tm.signIn(tm.link(tm.admin))).until("Secret question")
}

func TestARenewedCertificateIsPickedUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	pair := certtest.Write(t, dir)
	check(os.Chtimes(pair.CertFile, time.Time{}, time.Now().Add(-time.Hour)))
	tm := serveTeam(t, controlplane.Config{}, Team{Address: "127.0.0.1:0", CertFile: pair.CertFile, KeyFile: pair.KeyFile}, pair.Client)
	check(os.WriteFile(pair.CertFile, []byte("half written"), 0o600))
	tm.want(http.StatusOK, "Heddle", "GET", "/", "", nil)
	tm.client = certtest.Write(t, dir).Client
	tm.want(http.StatusOK, "Heddle", "GET", "/", "", nil)
}

func TestThePagesAddress(t *testing.T) {
	t.Parallel()
	named := certtest.Write(t, t.TempDir(), "*.example.com", "heddle.example.com")
	other := certtest.Write(t, t.TempDir())
	for _, tc := range []struct {
		team Team
		want string
	}{
		{Team{Address: ":0", CertFile: named.CertFile, KeyFile: named.KeyFile}, "https://heddle.example.com:"},
		{Team{Address: "127.0.0.1:0", CertFile: named.CertFile, KeyFile: named.KeyFile}, "https://127.0.0.1:"},
		{Team{Address: "127.0.0.1:0"}, "http://127.0.0.1:"},
		{Team{Address: "127.0.0.1:0", URL: "https://Heddle.example.com:443/"}, "https://heddle.example.com;"},
		{Team{Address: ":0"}, "needs TLS"},
		{Team{Address: "127.0.0.1:0", URL: "http://heddle.example.com"}, "must start with https"},
		{Team{Address: "127.0.0.1:0", URL: "heddle.example.com"}, "is not an address"},
		{Team{Address: "127.0.0.1:0", URL: "https://example.com/heddle"}, "a name of its own"},
		{Team{Address: "127.0.0.1:0", CertFile: named.CertFile}, "give both"},
		{Team{Address: "127.0.0.1:0", CertFile: named.CertFile, KeyFile: other.KeyFile}, "does not match"},
		{Team{Address: "7443"}, "such as :7443"},
	} {
		server, got, err := ListenForTeam(tc.team, nil)
		if err == nil {
			check(server.Close())
		}
		if got = fmt.Sprint(got, ";", err); !strings.Contains(got, tc.want) {
			t.Errorf("%+v: %s; want %q", tc.team, got, tc.want)
		}
	}
}
