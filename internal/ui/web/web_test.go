package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestListenRefusesAllButLoopback(t *testing.T) {
	for _, address := range []string{
		"", ":0", "0.0.0.0:0", "[::]:0", "example.invalid:0", "127.0.0.1", "localhost:http", "127.0.0.1:99999",
	} {
		if _, _, err := Listen(address, nil); !errors.Is(err, caller.ErrInvalid) {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestGuards(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("tasks: [{id: ship, approval: 'Go?'}]")
	set := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	for _, tc := range []struct {
		name, method, path string
		spoil              func(*http.Request)
		want               int
	}{
		{"the shell needs no token", "GET", "/runs/x", set("Authorization", ""), http.StatusOK},
		{"localhost is our name too", "GET", "/", func(r *http.Request) {
			r.Host = "localhost:" + s.port()
			r.Header = nil
		}, http.StatusOK},
		{"a view without the token", "GET", "/live/", set("Authorization", ""), http.StatusUnauthorized},
		{"a task without the token", "GET", "/live/task/" + run, set("Authorization", "Bearer "), http.StatusUnauthorized},
		{
			"a socket with another token", "GET", "/live/", set("Sec-WebSocket-Protocol", "heddle, "+s.token[1:]),
			http.StatusUnauthorized,
		},
		{"the script's question without the token", "GET", "/admitted", set("Authorization", ""), http.StatusUnauthorized},
		{
			"a change with another token", "POST", "/do/cancel", set("Authorization", "Bearer "+s.token[1:]),
			http.StatusUnauthorized,
		},
		{"a rebound name", "GET", "/live/", func(r *http.Request) {
			r.Host = "example.invalid:" + s.port()
		}, http.StatusMisdirectedRequest},
		{"a page on another port", "GET", "/live/", set("Origin", "http://127.0.0.1:1"), http.StatusForbidden},
		{"a change from a sandbox", "POST", "/do/cancel", set("Origin", "null"), http.StatusForbidden},
		{"a change from nowhere", "POST", "/do/cancel", set("Origin", ""), http.StatusForbidden},
		{"a change by GET", "GET", "/do/cancel", set("Accept", "*/*"), http.StatusMethodNotAllowed},
	} {
		request := s.request(tc.method, tc.path, url.Values{"run": {run}})
		tc.spoil(request)
		response := must(http.DefaultClient.Do(request))
		response.Body.Close()
		policy := response.Header.Get("Content-Security-Policy")
		if response.StatusCode != tc.want || !strings.Contains(policy, "frame-ancestors 'none'") ||
			strings.Contains(policy, "unsafe") || len(response.Cookies()) > 0 {
			t.Errorf("%s: %s, %v", tc.name, response.Status, response.Header)
		}
	}
	viewer := serveFor(t, caller.Options{
		Home: t.TempDir(), Token: s.controller.Token(heddlev1.CallerKind_CALLER_KIND_VIEWER),
	})
	viewer.watch("/runs/" + run).until("needs approval")
	viewer.post("cancel", url.Values{"run": {run}}, http.StatusForbidden, "viewer")
	s.post("reject", url.Values{"comment": {strings.Repeat("x", maxForm)}}, http.StatusBadRequest, "limit")
	s.watch("/runs/nosuchrun").until("nosuchrun")
	if !runs.Running(must(runs.Get(t.Context(), s.conn, run))) {
		t.Error("a request that was refused ended the run")
	}
}

func TestHostileTextStaysTextAndLargeOutputIsBounded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit(`
objective: "<xmp>\e[31m\u202e"
tasks:
  - id: write
    writes: .
    run: |
      printf '<xmp>\033[2J<!--part-->\n' > "$(printf '<xmp>"\033[1m')"
      printf '\0\1' > binary; seq 1 300000 > huge; seq 1 1500 > long
      seq 1 300000; printf '\033]0;title\007<xmp>\n'
  - {id: ship, needs: write, approval: "<xmp>\e[31m"}`)
	s.watch("/runs/" + run).until("needs approval")
	s.post("reject", url.Values{
		"run": {run}, "task": {"ship"}, "round": {"1"}, "comment": {"<xmp>\x1b[31m\u202e`<xmp>`"},
	}, http.StatusOK, "Rejected")
	must(runs.Wait(t.Context(), s.conn, must(runs.Get(t.Context(), s.conn, run))))

	for path, shows := range map[string][]string{
		"/runs?q=%3Cxmp%3E%1B":              {"No run matches"},
		"/":                                 {run},
		"/runs":                             {run},
		"/fleet":                            {"online"},
		"/task/RUN?task=ship":               {"Comment"},
		"/task/RUN?task=write":              {"Changed"},
		"/task/RUN?task=%3Cxmp%3E":          {"has no task"},
		"/runs/RUN":                         {"node:ship"},
		"/runs/RUN/tasks?page=-9":           {"row:ship"},
		"/runs/RUN/timeline":                {"critical path"},
		"/runs/RUN/routing":                 {"no agent"},
		"/runs/RUN/cost":                    {"any tokens"},
		"/runs/RUN/report":                  {"data-document"},
		"/runs/RUN/diff":                    {"&lt;xmp&gt;␛[2J", "new · binary", "past the 1.0 MiB", "501 more lines"},
		"/runs/RUN/diff?of=write&file=long": {"<span>1500</span>"},
	} {
		view := s.watch(strings.Replace(path, "RUN", run, 1))
		html := view.until(shows[0]).Whole
		for _, text := range shows {
			if !strings.Contains(html, text) {
				t.Errorf("%s lacks %q", path, text)
			}
		}
		if strings.Contains(html, "<xmp") || strings.ContainsAny(html, "\x1b\a\u202e") {
			t.Errorf("%s obeys hostile text:\n%.4000q", path, html)
		}
	}
	news := s.watch("/task/" + run + "?task=write").until("\n<xmp>\n").Log
	if len(news.Lines) > maxLogLines || news.Lines[len(news.Lines)-1].Text != "<xmp>" {
		t.Errorf("the log has %d lines, and ends with %q", len(news.Lines), news.Lines[len(news.Lines)-1])
	}
}

func TestADecisionIsForTheRoundThatWasSeen(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("tasks: [{id: ship, approval: 'Go?'}, {id: idle, approval: 'Stay?'}]")
	view := s.watch("/runs/" + run)
	view.until(`data-round="1"`)
	form := url.Values{"run": {run}, "task": {"ship"}}
	s.post("approve", form, http.StatusUnprocessableEntity, "which round")
	form.Set("round", "2")
	s.post("approve", form, http.StatusUnprocessableEntity, "look at the change again")
	form.Set("round", "1")
	s.post("approve", form, http.StatusOK, "Approved")
	s.post("reject", form, http.StatusUnprocessableEntity, "already")
	if u := view.until("node card succeeded"); u.Whole != "" || strings.Contains(strings.Join(u.Parts, ""), "node:idle") {
		t.Errorf("more than what changed was sent: %v", u)
	}

	s.post("cancel", url.Values{"run": {run}, "task": {"idle"}}, http.StatusOK, "idle")
	view.until(`id="retry"`)
	for range 2 {
		s.post("retry", url.Values{"run": {run}, "key": {"once"}}, http.StatusOK, `"go":"/runs/`)
	}
	if listed := must(runs.List(t.Context(), s.conn, runs.Filter{}, 0)); len(listed) != 2 {
		t.Errorf("one retry, sent twice, left %d runs", len(listed))
	}
}

func TestAnInPlaceTaskShowsHowToTakeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("{profile: {name: here, roles: {observer: {}}}, tasks: [{id: look, role: observer, prompt: " +
		"Say what is here.}]}")
	for _, path := range []string{"/runs/" + run, "/task/" + run + "?task=look"} {
		s.watch(path).until("<code>heddle task take " + run + " look</code>")
	}
}

func TestAFailedAgentsTaskShowsHowToTakeItOver(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("tasks: [{id: fix, tool: absent, prompt: Mend it., queue_timeout: 1ms}]")
	s.watch("/task/" + run + "?task=fix").until("<code>heddle retry " + run + " fix --by-hand</code>")
}

func TestAViewThatFailsSaysWhatToDoNext(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.watch("/runs/abcdef").until("the list of runs has the others")
	run := s.submit("tasks: [{id: a, run: 'true'}]")
	s.watch("/task/" + run + "?task=b").until("choose one in the graph")
}

func BenchmarkRedrawOfTwoThousandTasks(b *testing.B) {
	v, plan := &runView{}, &heddlev1.Plan{}
	for i := range 2000 {
		id := fmt.Sprint("t", i)
		v.tasks = append(v.tasks, &heddlev1.Task{Id: id})
		plan.Tasks = append(plan.Tasks, &heddlev1.TaskSpec{Id: id})
	}
	v.indexed = newPlanIndex(plan)
	must(v.drawGraph())
	for b.Loop() {
		must(v.drawGraph())
	}
}
