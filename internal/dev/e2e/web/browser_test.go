//go:build web

package web

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/heddle-run/heddle/internal/dev/e2e/chromium"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// patience is how long the page may take to show something.
const patience = 40 * time.Second

var shots = flag.String("shots", "", "a folder for a screenshot of each view, in light, dark and narrow")

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// tab is the page of one `heddle ui`, in a browser of its own.
type tab struct {
	*rod.Page
	t             *testing.T
	origin        string
	width, height int
}

// open starts `heddle ui` and a browser.
func open(t *testing.T, site *rig.Site, host *rig.Host, args ...string) *tab {
	ui := host.Start(append([]string{"ui"}, args...)...)
	site.Await("the page's address", func() bool { return strings.HasSuffix(ui.Output(), "\n") })
	return browse(t, strings.TrimSpace(ui.Output()))
}

// browse starts a browser. The test fails if the page throws, breaks its policy, or asks for
// anything outside its origin.
func browse(t *testing.T, address string) *tab {
	browser := chromium.Start(t).MustIgnoreCertErrors(true) // A test signs its own.
	p := &tab{Page: browser.MustPage(), t: t, origin: strings.Join(strings.Split(address, "/")[:3], "/")}
	page, stopListening := p.WithCancel()
	var listening sync.WaitGroup
	listening.Go(page.EachEvent(func(e *proto.NetworkRequestWillBeSent) {
		if !strings.HasPrefix(e.Request.URL, p.origin+"/") {
			t.Errorf("the page asked for %s", e.Request.URL)
		}
	}, func(e *proto.RuntimeExceptionThrown) {
		t.Errorf("the page threw %s", e.ExceptionDetails.Exception.Description)
	}, func(e *proto.LogEntryAdded) {
		if e.Entry.Source == proto.LogLogEntrySourceSecurity {
			t.Errorf("the browser says: %s", e.Entry.Text)
		}
	}))
	t.Cleanup(func() {
		stopListening()
		listening.Wait()
	})
	p.resize(1440, 860)
	p.MustNavigate(address)
	return p
}

// await waits until a JavaScript expression holds, in a document that has been read to its end.
// $ and $$ are the selectors.
func (p *tab) await(condition string) {
	p.t.Helper()
	err := p.Timeout(patience).Sleeper(rod.DefaultSleeper).Wait(rod.Eval(`async () => {
		const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)];
		for (const began = Date.now(); Date.now() - began < 5000; await new Promise(r => setTimeout(r, 20))) if (document.readyState !== "loading" && (` + condition + `)) return true;
		return false}`).ByPromise())
	if err != nil {
		p.t.Fatalf("waited for %s: %v\n%.3000s", condition, err, p.MustEval(`() => document.body.innerText`).Str())
	}
}

func (p *tab) awaitText(selector, text string) {
	p.t.Helper()
	p.await("$(`" + selector + "`)?.textContent.includes(`" + text + "`)")
}

func (p *tab) awaitFocus(id string) {
	p.t.Helper()
	p.await("document.activeElement.id === `" + id + "`")
}

func (p *tab) press(keys ...input.Key) { p.Keyboard.MustType(keys...) }

func (p *tab) click(selector string) { p.Timeout(patience).MustElement(selector).MustClick() }

func (p *tab) resize(width, height int) {
	p.width, p.height = width, height
	p.MustSetViewport(width, height, 1, false)
}

// look checks that a view fits a narrow window, and takes its screenshots if they are wanted.
func (p *tab) look(name string) {
	p.t.Helper()
	shoot := func(variant, scheme string) {
		if *shots != "" {
			rig.Check(p.t, proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}.Call(p))
			p.MustScreenshot(filepath.Join(*shots, name+"-"+variant+".png"))
		}
	}
	p.await(`!$("[aria-busy]")`)
	shoot("light", "light")
	shoot("dark", "dark")
	p.MustSetViewport(380, 760, 1, false)
	p.await(`innerWidth === 380 && [document.documentElement, $("#view"), $("#side")].every(e => e.scrollWidth <= 380)`)
	shoot("narrow", "light")
	p.MustSetViewport(p.width, p.height, 1, false)
}
