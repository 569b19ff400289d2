package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/caller"
)

const (
	// pollEvery is how often a view is looked at when nothing announces a change.
	pollEvery = 2 * time.Second
	// leastRest is the shortest time between two drawings. One that took long
	// earns restFactor times as much, so a large run costs a bounded share of a core.
	leastRest   = 150 * time.Millisecond
	restFactor  = 30
	longestRest = 5 * time.Second
	// askTimeout is how long a controller may be silent before it is called lost.
	askTimeout = 8 * time.Second

	// partMark stands before and after each element that can be replaced alone.
	// No text can pass for it, since text has its "<" escaped.
	partMark = "<!--part-->"
)

// update is one message to the script.
type update struct {
	// Whole is a view, and Parts are elements of it that have changed.
	Whole string   `json:"whole,omitempty"`
	Parts []string `json:"parts,omitempty"`
	// Lost says why the controller cannot be reached, and is empty once it can.
	Lost *string  `json:"lost,omitempty"`
	Log  *logNews `json:"log,omitempty"`
	// End says that nothing will change any more.
	End bool `json:"end,omitempty"`
}

// stream is the updates of one view in one browser. It is a WebSocket, since all
// of a browser's windows share six plain connections to a server.
type stream struct {
	ctx     context.Context
	request *http.Request
	// wake says that the view may have changed, and hurry that a person waits to see it.
	wake    chan struct{}
	hurry   <-chan struct{}
	helpers sync.WaitGroup
	// shown is what the browser has, split at partMark.
	shown []string

	// relay takes the socket's place in a stream that is drawn for many browsers.
	relay  func(update)
	socket *websocket.Conn
	// taken has a value while the script has dealt with every update. A socket has no
	// back pressure in a browser, so the script asks for each with an empty message.
	taken chan struct{}
}

// view shows itself on a stream, and returns when it has no more to say.
type view func(*stream)

func streaming(show view) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The guard has checked the origin, which behind a proxy need not be the host.
		options := &websocket.AcceptOptions{Subprotocols: []string{socketProtocol}, InsecureSkipVerify: true}
		socket, err := websocket.Accept(w, r, options)
		if err != nil {
			return // Accept has answered.
		}
		defer func() { _ = socket.CloseNow() }() // The browser may have closed it.
		ctx, cancel := context.WithCancel(r.Context())
		s := &stream{ctx: ctx, request: r, wake: make(chan struct{}, 1), socket: socket, taken: make(chan struct{}, 1)}
		defer s.helpers.Wait()
		s.helpers.Go(func() {
			defer cancel()
			s.listen()
		})
		show(s)
		if ctx.Err() == nil {
			s.send(update{End: true}) // The script then closes the socket.
		}
	})
}

// listen returns when the browser has gone.
func (s *stream) listen() {
	for {
		wake.Signal(s.taken)
		if _, _, err := s.socket.Read(s.ctx); err != nil {
			return
		}
	}
}

func (s *stream) send(u update) {
	if s.relay != nil {
		s.relay(u)
	} else {
		s.write(encode(u))
	}
}

func encode(u update) []byte {
	var message bytes.Buffer
	encoder := json.NewEncoder(&message)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(u) // It has only strings, numbers and flags.
	return message.Bytes()
}

// write drops errors: a browser that has gone ends the stream's context.
func (s *stream) write(message []byte) {
	if s.await(s.taken) {
		_ = s.socket.Write(s.ctx, websocket.MessageText, message)
	}
}

// await reports false if the browser has gone.
func (s *stream) await(signal <-chan struct{}) bool {
	select {
	case <-signal:
	case <-s.ctx.Done():
	}
	return s.ctx.Err() == nil
}

// restAfter is the pause that work has earned.
func restAfter(began time.Time) time.Duration {
	return min(max(leastRest, restFactor*time.Since(began)), longestRest)
}

// follow calls draw until it says that its work is final, or fails for another
// reason than a lost controller.
func (s *stream) follow(draw func() (final bool, err error)) {
	for lost := ""; ; {
		began := time.Now()
		final, err := draw()
		rest := restAfter(began)
		now := ""
		switch {
		case s.ctx.Err() != nil:
			return
		case errors.Is(err, context.DeadlineExceeded):
			rest = leastRest
			now = fmt.Sprintf("the controller has not answered for %v", askTimeout)
		case isLost(err):
			rest = leastRest
			now = plain.Line(wording.Explain(err))
		case errcode.Of(err) == errcode.SignedOut:
			<-s.ctx.Done() // The door is about to end it, and the script then says how to sign in.
			return
		case err != nil:
			final = true
			_ = s.show(render("refusal", wording.Explain(err)))
		}
		if now != lost {
			lost = now
			s.send(update{Lost: &now})
		}
		if lost != "" {
			wake.Signal(s.wake)
		}
		if final && lost == "" || !pause(s.ctx, rest, s.wake, s.hurry) {
			return
		}
	}
}

// pause rests, and then waits for a change or for the next poll. It reports false if ctx has ended.
func pause(ctx context.Context, rest time.Duration, changed, hurry <-chan struct{}) bool {
	select {
	case <-time.After(rest):
	case <-hurry:
		return true
	case <-ctx.Done():
	}
	select {
	case <-time.After(pollEvery):
	case <-changed:
	case <-hurry:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// show takes the results of render, and sends what the browser lacks.
func (s *stream) show(html string, err error) error {
	if err == nil {
		s.showPieces(strings.Split(html, partMark))
	}
	return err
}

func (s *stream) showPieces(pieces []string) {
	changed, fits := changedParts(s.shown, pieces)
	s.shown = pieces
	if !fits {
		s.send(update{Whole: strings.Join(pieces, "")})
	} else if len(changed) > 0 {
		s.send(update{Parts: changed})
	}
}

// changedParts compares two views, whose odd pieces are parts. It reports false
// if they differ in more than what their parts hold.
func changedParts(before, after []string) (changed []string, fits bool) {
	if len(before) != len(after) {
		return nil, false
	}
	for i, piece := range after {
		if piece == before[i] {
			continue
		}
		if i%2 == 0 || idOf(piece) != idOf(before[i]) {
			return nil, false
		}
		changed = append(changed, piece)
	}
	return changed, true
}

func idOf(part string) string {
	_, rest, _ := strings.Cut(part, ` id="`)
	id, _, _ := strings.Cut(rest, `"`)
	return id
}

// ask bounds a small question to the controller, since a frozen one never answers.
func ask[T any](ctx context.Context, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return question(ctx)
}

// mayPass reports whether an error is only of a controller that is away or silent.
func mayPass(err error) bool { return isLost(err) || errors.Is(err, context.DeadlineExceeded) }

func isLost(err error) bool { return errors.Is(caller.FromStatus(err), caller.ErrUnreachable) }
