//go:build web

package web

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const (
	hostile = `<img src=/x onerror=window.pwned=1><script>window.pwned=1</script>`

	livePlan = `
name: rate-limit
objective: Add per-user rate limiting to the HTTP API.
budget: {usd: 20}
tasks:
  - {id: limiter, prompt: Write a token-bucket limiter., writes: limit, verify: grep -q Allow limit/limit.go, strengths: [vision]}
  - {id: docs, for_each: [api, cli], prompt: "Document limits for {{item}}.", writes: "docs/{{item}}.md"}
  - {id: config, run: "sleep 0.3; echo burst=20 >> app.conf", writes: app.conf}
  - {id: defaults, run: "sleep 0.2; echo rate=5 >> app.conf", writes: app.conf}
  - {id: review, needs: [limiter, docs], gate: true, prompt: Review the change for races.}
  - id: test
    needs: [limiter, config, defaults]
    run: |
      echo "ok    shop/cart    0.012s"
      echo "ok    shop/limit   0.340s"
      until [ -e "$SITE/go-on" ]; do sleep 0.05; done
      printf '\033[31m%s\033[0m\n' '` + hostile + `'
      until [ -e "$SITE/finish" ]; do sleep 0.05; done
  - {id: ship, needs: [review], approval: "Ship the limiter with a burst of 20?"}
  - {id: release, needs: [ship, test], run: "echo no tag >&2; exit 3"}
`
)

func agents(ctx context.Context, r model.Request) model.Reply {
	switch {
	case strings.Contains(r.Prompt, "Review the change"):
		return model.Say("The bucket is locked before each refill.\nVERDICT: pass")
	case strings.Contains(r.Prompt, "Write a token-bucket"):
		const code = "package limit\n\n// Allow takes a token.\nfunc (b *Bucket) Allow() bool {\n\treturn b.take(1)\n}\n"
		return model.Steps(model.Write("limit/limit.go", code), model.Shell("sleep 0.5"), model.Say("Added a token bucket in limit/limit.go."))(ctx, r)
	case strings.Contains(r.Prompt, "limits for api"):
		return model.Steps(model.Write("docs/api.md", "# Limits\n"+hostile+"\n"), model.Say(hostile))(ctx, r)
	}
	return model.Steps(model.Write("docs/cli.md", "# Limits\n"), model.Say("Done."))(ctx, r)
}

func TestALiveRunFromItsGraphToItsRetry(t *testing.T) {
	t.Parallel()
	site, endpoint := rig.New(t), model.Start(t, agents)
	desk := site.Host("desk")
	controller := desk.StartController("127.0.0.1:0")
	for _, name := range []string{"build-1", "build-2"} {
		controller.Join(site.Host(name), controller.Token("runner"), "--slots", "2")
	}
	for name, id := range map[string]string{"coder": "qwen3-coder", "thinker": "deepseek-r1"} {
		desk.Heddle("producer", "add", name, "--model", id, "--base-url", endpoint.URL+"/v1", "--price", "3,15")
	}
	desk.Write("app.conf", "port=80\n")
	desk.Write("heddle.yaml", livePlan+"defaults: {"+site.Readable()+"}\n")
	run := strings.TrimSpace(desk.Heddle("run", "--detach"))
	p := open(t, site, desk, "last")

	p.await(`$("[id='node:ship'].asks") && $("[id='node:test'].running") && !location.hash`)
	p.awaitText(`[id='node:test']`, "build-")
	p.look("graph")
	p.press(input.ArrowDown)
	p.awaitFocus("node:ship")
	p.press(input.ArrowLeft)
	p.awaitFocus("node:review")
	p.press(input.Enter)
	p.awaitText("#panel", "locked before each refill")
	p.awaitText("#task-attempts", "Resolved")
	p.MustEval(`() => document.activeElement.blur()`)
	p.look("task")
	p.press(input.Escape)
	p.awaitFocus("node:review")

	p.click(`[id='node:test']`)
	p.awaitText("#log", "shop/limit")
	p.look("log")
	rig.WriteFile(t, site.Path("go-on"), "")
	p.await("$('#log').lastChild.textContent === `" + hostile + "`")
	p.click(`[id='node:docs.api']`)
	p.awaitText("#task-said", hostile)
	p.press(input.Escape)

	controller.Signal(syscall.SIGKILL)
	p.awaitText("#banner", "The controller is away")
	p.look("lost")
	controller.Restart()
	p.await(`$("#banner").hidden`)

	// An update must cost a half-written comment nothing.
	p.MustElement(`#head [data-do=approve]`).MustFocus()
	p.press(input.Enter)
	p.MustInsertText("Fine. " + hostile)
	rig.WriteFile(t, site.Path("finish"), "")
	p.await(`$("[id='node:test'].succeeded")`)
	p.look("approve")
	p.press(input.Tab, input.Enter)
	p.awaitText("#notices", "release")
	p.await(`$("#retry")`)
	if got := rig.OnlyAttempt(t, desk.Status(run), "ship").GetComment(); got != "Fine. "+hostile {
		t.Errorf("the comment on record is %q", got)
	}

	for i, view := range []struct{ name, shows string }{
		{"tasks", "exit"}, {"timeline", "scope ("}, {"diff", hostile}, {"routing", "roster"}, {"cost", "Budget"}, {"report", "report.html"},
	} {
		p.press(input.Digit2 + input.Key(i))
		p.awaitText("."+view.name+"-tab", view.shows)
		p.look(view.name)
	}
	p.await("$('#report').shadowRoot.querySelector('main').textContent.includes(`" + hostile + "`)")
	p.click(`#top a[href="/fleet"]`)
	p.awaitText("#fleet", "deepseek-r1")
	p.look("fleet")
	p.MustNavigateBack()
	p.click("#retry")
	p.click("#yes")
	p.awaitText("#head", "retries "+run)
	p.click(`#top a[href="/runs"]`)
	p.await(`$$("#runs tbody tr").length === 2`)
	p.look("runs")
	p.press(input.Slash)
	p.MustInsertText(run)
	p.await(`$$("#runs tbody tr").length === 1 && document.activeElement.id === "filter" && !window.pwned`)
}

func TestARejectionSendsTheWorkBackToTheHarness(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := site.Host("laptop")
	laptop.Write("heddle.yaml", "tasks: [{id: edit, role: worker, prompt: Write a.}, {id: ship, needs: edit, approval: 'Go?', rework: 1}]")
	laptop.Heddle("run", "--detach")
	p := open(t, site, laptop, "last")
	work := func(text string) (prompt string) {
		p.awaitText("#notices", "heddle task take")
		var taken struct{ Lease, Dir, Prompt string }
		rig.Check(t, json.Unmarshal([]byte(laptop.Heddle("task", "take", "last", "--json")), &taken))
		p.await(`$("[id='node:edit'].running")`)
		rig.WriteFile(t, taken.Dir+"/a", text)
		laptop.Heddle("task", "finish", taken.Lease, "--answer", hostile, "--model", "m1")
		return taken.Prompt
	}
	work("first")
	p.click("#head [data-do=reject]")
	p.MustInsertText("Say please.")
	p.click("#yes")
	rig.Mentions(t, "the prompt of rework", work("please"), "Say please.")
	p.click(`[id='node:edit']`)
	p.awaitText("#task-attempts", "the harness's own")
	p.look("rework")
	p.click("#head [data-do=approve]")
	p.click("#yes")
	p.awaitText("#head .title", "succeeded")
	p.await(`!window.pwned`)
}

// A browser allows six plain connections to a server, over all of its windows.
func TestManyWindowsStayLiveAndAnOldTokenIsExplained(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := site.Host("laptop")
	laptop.Write("heddle.yaml", "tasks: [{id: ship, approval: 'Go?'}]")
	run := strings.TrimSpace(laptop.Heddle("run", "--detach"))
	first := open(t, site, laptop)
	first.awaitText("#needy", run)
	var windows []*tab
	for range 4 {
		page, err := first.Browser().Page(proto.TargetCreateTarget{URL: first.origin + "/runs/" + run + "?task=ship", NewWindow: true})
		rig.Check(t, err)
		window := &tab{Page: page.MustSetViewport(1440, 860, 1, false), t: t}
		window.awaitText("#panel", "Go?")
		windows = append(windows, window)
	}
	windows[3].click("#head [data-do=approve]")
	windows[3].click("#yes")
	for _, window := range windows {
		window.await(`$("[id='node:ship'].succeeded") && $("#banner").hidden`)
	}
	windows[3].MustNavigate(first.origin + "/fleet#token=old")
	windows[3].awaitText("#banner", "Its token changes with each launch")
}

func TestOpenKeepsTheTokenOffTheCommandLine(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := site.Host("laptop")
	laptop.Start("ui", "--listen", "0.0.0.0:0").Expect(2)
	laptop.Start("ui", "nosuchrun").Expect(2)
	rig.WriteFile(t, site.Path("browser"), "#!/bin/sh\n{ ls -l \"$@\"; cat \"$@\"; } > ../seen; touch ../opened\n")
	rig.Check(t, os.Chmod(site.Path("browser"), 0o755))
	laptop.Env = append(laptop.Env, "BROWSER="+site.Path("browser"))
	ui := laptop.Start("ui", "--open", "--json")
	site.AwaitFile("laptop/opened")
	ui.Signal(syscall.SIGINT)
	var printed struct{ URL string }
	rig.Check(t, json.Unmarshal([]byte(ui.Expect(0)), &printed))
	rig.Mentions(t, "the file that the browser got", laptop.Read("../seen"), "-rw-------", "#token=", "url="+printed.URL+`"`)
}

// large is a plan of 2,000 tasks, and a first that holds them back.
func large(needs func(i int) string) string {
	var plan strings.Builder
	plan.WriteString("workspace: {mode: none}\nmax_parallel: 2\ntasks:\n  - {id: start, approval: 'Go?'}\n")
	for i := range 2000 {
		fmt.Fprintf(&plan, "  - {id: t%d, run: 'sleep 0.1', needs: [%s]}\n", i, needs(i))
	}
	return plan.String()
}

func TestTwoThousandTasksOnALaptop(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := site.Host("laptop")
	p := open(t, site, laptop)
	p.awaitText("#inbox", "No runs yet")
	for _, shape := range []struct {
		name  string
		width int
	}{{"chain", 1}, {"layers", 50}, {"fan", 2000}} {
		laptop.Write("heddle.yaml", large(func(i int) string {
			if i < shape.width {
				return "start"
			}
			if shape.width == 1 {
				return fmt.Sprint("t", i-1)
			}
			return fmt.Sprintf("t%d, t%d", i-shape.width, (i/shape.width-1)*shape.width+(i+7)%shape.width)
		}))
		run := strings.TrimSpace(laptop.Heddle("run", "--detach"))
		began := time.Now()
		p.MustNavigate(p.origin + "/runs/" + run)
		p.await(`$$(".node").length === 2001`)
		t.Logf("%s: drawn after %v", shape.name, time.Since(began))

		p.press(input.End)
		p.awaitFocus("node:t1999")
		p.MustEval(`() => { window.before = [document.activeElement, document.getElementById("graph").scrollLeft] }`)
		laptop.Heddle("approve", run, "start")
		p.await(`$$(".node.succeeded").length > 3`)
		p.await(`before[0] === document.activeElement && before[1] === $("#graph").scrollLeft`)
		p.press(input.Home)
		p.look("large-" + shape.name)
		p.press(input.Digit3)
		p.awaitText(".pager", "of 2001")
		p.click("#cancel")
		p.click("#yes")
		p.awaitText("#head .title", "cancelled")
	}
}
