//go:build web

package web

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/go-rod/rod/lib/input"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const (
	oldCart = `package cart

import "errors"

// Total adds up the prices, in cents.
func Total(items []Item) (int, error) {
	if len(items) == 0 {
		return 0, errors.New("the cart is empty")
	}
	sum := 0
	for _, item := range items {
		sum += item.Price
	}
	return sum, nil
}
`
	cartAnswer = "## What changed\n\n- `Total` counts **each unit**, and not each line.\n" +
		"- See [the issue](https://example.com/issues/7).\n\n```go\nsum += item.Price * item.Count // cents\n```\n\n" +
		"| Test | Result |\n|---|--:|\n| cart | 12 passed |\n\n![chart](https://example.com/chart.png)"
	morningPlan = `
name: cart-totals
objective: Charge for each unit in the cart.
tasks:
  - {id: fix, prompt: Mend the total., writes: cart}
  - {id: tidy, run: "mv notes.md README.md; rm legacy.py", writes: [notes.md, README.md, legacy.py]}
  - {id: rounding, prompt: Round the tax., writes: []}
  - {id: ship, needs: [fix, tidy], approval: "Ship the new totals to the shop?"}
  - {id: staging, for_each: [eu, us], needs: [fix, tidy], approval: "Deploy to {{item}}?"}
`
)

// fitsAThumb checks that buttons are on the screen, large enough, and apart.
func (p *tab) fitsAThumb(selector string) {
	p.t.Helper()
	p.await("(boxes => boxes.length > 0 && boxes.every((b, i) => b.height >= 44 && b.top >= 0 && b.bottom <= innerHeight && " +
		"(i === 0 || b.left - boxes[i-1].right >= 12)))($$(`" + selector + "`).filter(b => b.offsetWidth).map(b => b.getBoundingClientRect()))")
}

func TestAReviewerOnAPhone(t *testing.T) {
	t.Parallel()
	newCart := strings.Replace(oldCart, "sum += item.Price", "sum += item.Price * max(item.Count, 1) // A gift has no count.", 1)
	endpoint := model.Start(t, model.Turns(
		model.On("Half up.", model.Say("It rounds half up already.")),
		model.On("Round the tax.", model.Say("QUESTION: Should `Tax` round half up, or to the even cent?")),
		model.On("Mend the total.", model.Shell("cat > cart/cart.go <<'END'\n"+newCart+"END"), model.Say(cartAnswer)),
	))
	site := rig.New(t)
	desk := site.Host("desk")
	controller := desk.StartController("127.0.0.1:0")
	host := site.Host("build-1")
	host.Install("mv")
	controller.Join(host, controller.Token("runner"), "--slots", "2")
	desk.Heddle("producer", "add", "coder", "--model", "qwen3-coder", "--base-url", endpoint.URL+"/v1", "--price", "3,15")
	desk.Write("heddle.yaml", "{name: update-deps, tasks: [{id: audit, run: 'echo 2 packages are vulnerable; exit 1'}]}")
	desk.Start("run").Expect(1)
	desk.Write("heddle.yaml", "{name: docs, tasks: [{id: build, run: 'true'}]}")
	desk.Heddle("run")
	desk.Write("cart/cart.go", oldCart)
	desk.Write("notes.md", "# Shop\n")
	desk.Write("legacy.py", "def total(items):\n    \"\"\"The old way.\"\"\"\n    return sum(i.price for i in items) or 0\n")
	desk.Write("heddle.yaml", morningPlan)
	run := strings.TrimSpace(desk.Heddle("run", "--detach"))
	p := open(t, site, desk)
	p.await(`$("#needy [data-do=tell]") && $("#needy [data-do=approve]") && $("#failures") && document.title.startsWith("(2)")`)
	p.look("inbox")
	p.MustNavigate(p.origin + "/runs/" + run + "/diff?task=fix")
	p.await(`$("#answer h2") && $("#answer .c-comment") && $("#answer td") && !$("#answer img") && $(".lines .c-keyword")`)
	p.look("review")

	// This is the address that a chat message has.
	p.resize(380, 700)
	p.MustNavigate(p.origin + "/runs/" + run + "?task=ship")
	p.fitsAThumb("#panel .need button")
	p.look("link")
	p.click("#panel .need a")
	p.awaitText(".diff-tab", "3 files")
	p.fitsAThumb("#notices button")
	p.await(`$("#tabs").getBoundingClientRect().bottom < innerHeight / 2`)
	p.look("phone-diff")
	p.click(`#files a[title^="legacy.py"]`)
	p.await(`$("#view").scrollTop > 0 && $("[id='file:legacy.py']").getBoundingClientRect().top < innerHeight - 150`)
	p.fitsAThumb("#notices button")

	p.click(`#notices [data-do=approve][data-of=ship]`)
	p.click("#yes")
	p.await(`!$("#confirm").open && !$("[data-of=ship]")`)
	p.click("#notices [data-do=tell]")
	p.MustInsertText("Half up.")
	p.fitsAThumb("#confirm button")
	p.look("phone-answer")
	p.click("#yes")
	p.await(`!$("#confirm").open && !$("#notices [data-do=tell]")`)
	for _, task := range []string{"staging.eu", "staging.us"} {
		p.click(fmt.Sprintf(`.need [data-do=approve][data-of=%q]`, task))
		p.click("#yes")
		p.await(fmt.Sprintf(`!$("#confirm").open && !$('[data-of=%q]')`, task))
	}
	p.awaitText("#head .title", "succeeded")
}

func TestATriggerIsPausedResumedAndFired(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	desk, host := site.Host("desk"), site.Host("build")
	controller := desk.StartController("127.0.0.1:0")
	host.Write("heddle.yaml", "{name: nightly, tasks: [{id: ship, approval: 'Ship it?'}]}")
	host.Git("init", "-q")
	host.Git("add", ".")
	host.Git("commit", "-qm", "Add a plan")
	controller.Join(host, controller.Token("runner"), "--repo", host.Project)
	add := func(name, cron string) {
		desk.Heddle("trigger", "add", name, "--repo", host.Project, "--plan", "heddle.yaml", "--cron", cron)
	}
	add("often", "@every 1s")
	add("yearly", "0 0 29 2 *")
	p := open(t, site, desk)
	p.awaitText("#misfires", "skipped its last firing")
	p.click(`#misfires [data-do=pause]`)
	p.click("#yes")
	p.await(`!$("#misfires")`)
	p.click(`#top a[href="/triggers"]`)
	p.click(`[data-do=resume]`)
	p.click("#yes")
	p.awaitText(`[id='trigger:often']`, "could not fire")
	p.look("triggers")
	p.click(`[data-do=fire][data-trigger=yearly]`)
	p.click("#yes")
	p.awaitText("#notices", "Ship it?")
	p.click(`#top a[href="/pulls"]`)
	p.awaitText("#pulls", "None is watched")

	other := site.Host("other")
	other.Heddle("login", controller.Token("user", "--name", "bob"))
	bob := open(t, site, other)
	bob.click(`#top a[href="/triggers"]`)
	bob.await(`$$("#triggers .item").length === 2 && $$("#triggers button").every(b => !b.offsetWidth)`)
}

func TestARetryOnALaptopHasTheRunsEnvironmentOrIsRefused(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := site.Host("laptop")
	laptop.Write("heddle.yaml", `tasks: [{id: deploy, run: 'echo "to ${TARGET:-production}"; exit 1'}]`)
	plain := laptop.Env
	laptop.Env = append(plain[:len(plain):len(plain)], "TARGET=staging")
	staged := laptop.Start("run", "--json").Outcome(1).GetId()
	laptop.Env = append(plain[:len(plain):len(plain)], "SHLVL=2")
	usual := laptop.Start("run", "--json").Outcome(1).GetId()
	laptop.Env = plain
	p := open(t, site, laptop, staged)
	p.click("#retry")
	p.click("#yes")
	p.awaitText("#refused code", "heddle retry "+staged)
	if n := len(laptop.Runs()); n != 2 {
		t.Errorf("there are %d runs", n)
	}
	p.MustNavigate(p.origin + "/runs/" + usual)
	p.click("#retry")
	p.click("#yes")
	p.awaitText("#head", "retries "+usual)
}

func TestThePageStartsNoDeadRunnerInAnotherEnvironment(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := site.Host("laptop")
	laptop.Write("heddle.yaml", `tasks: [{id: ship, approval: 'Go?'}, {id: deploy, needs: ship, run: 'test "$TARGET" = staging'}]`)
	plain := laptop.Env
	staging := append(plain[:len(plain):len(plain)], "TARGET=staging")
	laptop.Env = staging
	run := strings.TrimSpace(laptop.Heddle("run", "--detach"))
	for id, command := range site.Processes() {
		if strings.Contains(command, "background-runner") {
			rig.Check(t, syscall.Kill(id, syscall.SIGKILL))
		}
	}
	laptop.Env = plain
	p := open(t, site, laptop, run)
	p.awaitText("#notices", "heddle attach "+run)
	p.click("#head [data-do=approve]")
	p.click("#yes")
	p.awaitText("#refused", "heddle attach "+run)
	laptop.Env = staging
	laptop.Start("attach", run)
	p.await(`!$("#notices").textContent.includes("heddle attach")`)
	p.click("#yes")
	p.awaitText("#head .title", "succeeded")
}

func TestAnAgentAtALimitIsInTheInbox(t *testing.T) {
	t.Parallel()
	endpoint := model.Start(t, model.Steps(model.Say("Nothing to report.")))
	site := rig.New(t)
	desk := site.Host("desk")
	controller := desk.StartController("127.0.0.1:0")
	controller.Join(site.Host("build"), controller.Token("runner"))
	desk.Heddle("producer", "add", "coder", "--model", "qwen3-coder", "--base-url", endpoint.URL+"/v1", "--price", "3,15")
	desk.Write("heddle.yaml", "tasks: [{id: look, for_each: [a, b], prompt: 'Look at {{item}}.', writes: []}]")
	desk.Heddle("run")
	desk.Heddle("limit", "set", "--tokens", "1", "--per", "month")
	desk.Heddle("run", "--detach")
	p := open(t, site, desk)
	p.awaitText("#needy", "at a limit")
	p.awaitText("#needy", "until an admin raises")
	p.look("limit")
	p.click(`#needy a[href="/spending"]`)
	p.await(`$("#spending")`)
	p.look("spending")
}

func TestThePlaceTheFocusAndTheCommentStay(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	laptop := site.Host("laptop")
	laptop.Install("seq")
	items := make([]string, 300)
	for i := range items {
		items[i] = fmt.Sprint(i)
	}
	laptop.Write("heddle.yaml", `tasks:
- {id: loud, run: "seq 1 900; exit 1", max_retries: 1, allow_failure: true}
- {id: write, run: "seq 1 400 > long.txt", writes: long.txt}
- {id: first, after: [loud, write], approval: "First?"}
- {id: second, after: first, approval: "Second?"}
- {id: each, needs: second, run: "true", for_each: [`+strings.Join(items, ",")+`]}`)
	run := strings.TrimSpace(laptop.Heddle("run", "--detach"))
	p := open(t, site, laptop, run)
	p.awaitText("#notices", "First?")

	p.MustNavigate(p.origin + "/runs/" + run + "/tasks?task=loud&attempt=1")
	p.awaitText("#log", "900")
	p.click("#next")
	p.await(`$("[id='row:each.290']")`)
	p.MustEval(`() => { document.querySelector(".tab").scrollTop = 900; document.getElementById("log").scrollTop = 3000 }`)
	p.await(`location.hash.includes("at=row") && location.hash.includes("line=")`)
	const samePlace = `$("#task-log h3")?.textContent === "Log of attempt 1" && $(".pager")?.textContent.includes("201–") &&
		Math.abs($(".tab").scrollTop - 900) < 3 && Math.abs($("#log").scrollTop - 3000) < 25`
	copied := p.MustInfo().URL
	p.MustReload()
	p.await(samePlace)
	p.click(`#top a[href="/fleet"]`)
	p.await(`$("#fleet")`)
	p.MustNavigateBack()
	p.await(samePlace)
	p.MustNavigate(p.origin + "/runs")
	p.MustNavigate(copied)
	p.await(samePlace)
	p.press(input.Escape)

	for _, view := range []struct{ name, ready string }{{"diff", `$(".lines")`}, {"report", `$("#report")?.shadowRoot`}} {
		p.MustElement(`#tabs a[href$="` + view.name + `"]`).MustFocus()
		p.press(input.Enter)
		p.await(view.ready + ` && $(".tab").scrollTop === 0`)
		p.press(input.PageDown)
		p.await(`$(".tab").scrollTop > 200`)
	}

	const focused = `$("#view").contains(document.activeElement)`
	p.press(input.Digit2)
	p.await(`$("#filter")`)
	p.press(input.Slash)
	p.MustInsertText("each.29")
	p.MustEval(`() => document.querySelector("[id='row:loud'] a")?.focus()`)
	p.await(`!$("[id='row:loud']") && ` + focused)
	p.MustElement(`#head [data-do=approve]`).MustFocus()
	p.press(input.Enter, input.Tab, input.Enter)
	p.await(`$("#notices").textContent.includes("Second?") && !$("#confirm").open && ` + focused)

	const kept = `$("#confirm").open && $("#confirm textarea").value === "The port is wrong."`
	p.click("#head [data-do=reject]")
	p.MustInsertText("The port is wrong.")
	p.press(input.Escape)
	p.click("#head [data-do=reject]")
	p.await(kept)
	laptop.Heddle("reject", run, "second", "--comment", "Too soon.")
	p.click("#yes")
	p.awaitText("#refused", "your comment was not recorded")
	p.await(kept)
}
