//go:build bench && linux

package bench

import (
	"bytes"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/heddle-run/heddle/internal/dev/e2e/chromium"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// startPage returns the address of a new `heddle ui`, which has nothing in its caches.
func (f *fleet) startPage(b *testing.B) *url.URL {
	ui := f.user.Start("ui")
	f.Await("the page's address", func() bool { return strings.HasSuffix(ui.Output(), "\n") })
	address, err := url.Parse(strings.TrimSpace(ui.Output()))
	rig.Check(b, err)
	return address
}

// startHeld submits tasks that all come after the approval "start".
func (f *fleet) startHeld(tasks int, needs func(i int) string) string {
	keys := func(i, _ int) string { return "needs: [" + needs(i) + "]" }
	f.user.Write("held.yaml", planOf("none", tasks, "true", keys)+"  - {id: start, approval: 'Go?'}\n")
	return strings.TrimSpace(f.user.Heddle("run", "held.yaml", "--detach"))
}

func afterStart(int) string { return "start" }

// painted answers with the time from the start of the navigation to the frame after the last task was drawn.
const painted = `async tasks => {
	const frame = () => new Promise(requestAnimationFrame);
	while (document.querySelectorAll(".node").length < tasks) await frame();
	await frame();
	await frame();
	return performance.now();
}`

func BenchmarkFirstView(b *testing.B) {
	const tasks, width = 2000, 50
	for _, c := range []struct {
		name  string
		needs func(i int) string
	}{
		{"side by side", afterStart},
		{"in 40 layers", func(i int) string {
			if i < width {
				return "start"
			}
			return fmt.Sprintf("t%d, t%d", i-width, (i/width-1)*width+(i+7)%width)
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := newFleet(b)
			run := f.startHeld(tasks, c.needs)
			browser := chromium.Start(b)
			view := func() float64 {
				address := f.startPage(b)
				address.Path = "/runs/" + run
				page := browser.MustPage().MustSetViewport(1440, 860, 1, false)
				defer page.MustClose()
				return page.Timeout(time.Minute).MustNavigate(address.String()).MustEval(painted, tasks+1).Num()
			}
			view() // The browser is still starting.
			var times []float64
			for b.Loop() {
				times = append(times, view())
			}
			atMost("The first view of 2,000 tasks "+c.name, median(times), 1000, "ms")
		})
	}
}

// read takes all updates of a view as the page's script does, and returns after the first.
// Fifty browsers would be on fifty other machines.
func read(b *testing.B, page *url.URL, view string, readers *sync.WaitGroup) (leave func()) {
	options := &websocket.DialOptions{Subprotocols: []string{"heddle", strings.TrimPrefix(page.Fragment, "token=")}}
	socket, _, err := websocket.Dial(b.Context(), "ws://"+page.Host+"/live"+view, options)
	rig.Check(b, err)
	socket.SetReadLimit(-1)
	var update bytes.Buffer
	next := func() error {
		_, message, err := socket.Reader(b.Context())
		if err != nil {
			return err
		}
		update.Reset()
		if _, err := update.ReadFrom(message); err != nil {
			return err
		}
		return socket.Write(b.Context(), websocket.MessageText, nil)
	}
	rig.Check(b, next())
	rig.Mentions(b, view, update.String(), `{"whole":`)
	readers.Go(func() {
		for next() == nil {
		}
	})
	return func() { _ = socket.CloseNow() }
}

func BenchmarkFiftyPages(b *testing.B) {
	f := newFleet(b)
	page := f.startPage(b)
	views := []string{
		"/runs/RUN", "/runs/RUN", "/runs/RUN", "/runs/RUN", "/runs/RUN/tasks", "/runs/RUN/timeline", "/runs/RUN/cost",
		"/runs/RUN/report", "/runs", "/",
	}
	watchedBy := func(pages int) func() time.Duration {
		return func() time.Duration {
			run := f.startHeld(1000, afterStart)
			var readers sync.WaitGroup
			defer readers.Wait()
			for i := range pages {
				defer read(b, page, strings.Replace(views[i%len(views)], "RUN", run, 1), &readers)()
				if i%len(views) == 0 {
					defer read(b, page, fmt.Sprintf("/task/%s?task=t%d", run, 20*i), &readers)()
				}
			}
			return timed(func() {
				f.user.Heddle("approve", run, "start")
				f.user.Heddle("wait", run)
			})
		}
	}
	compare(b, "1,000 tasks with fifty open pages, to none", 1.1, watchedBy(50), watchedBy(0))
}
