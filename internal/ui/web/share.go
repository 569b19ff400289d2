package web

import (
	"context"
	"net/http"
)

// frame is how a shared view stands after one of its updates.
type frame struct {
	// number counts the updates, and message is the latest, for a browser that has all before it.
	number  int
	message []byte
	// pieces and lost are for any other browser.
	pieces []string
	lost   string
	ended  bool
}

// shared draws a view once for all who look at the same address, so it must be the same for all of them:
// on the team's page it has a viewer's rights. A slow browser skips frames, and holds up nobody.
func (s *Server) shared(show view) view {
	return func(out *stream) {
		address := out.request.URL.EscapedPath() + "?" + out.request.URL.Query().Encode()
		drawing, leave := s.drawings.join(address, out.wake, framesOf(show, out.request))
		defer leave()
		for seen := (frame{}); ; {
			if now := drawing.latest.Load(); now != nil {
				out.catchUp(seen, *now)
				seen = *now
			}
			if seen.ended || !out.await(out.wake) {
				return
			}
		}
	}
}

// framesOf runs a view on a stream that has no browser, at the address of a request.
func framesOf(show view, r *http.Request) source[frame] {
	return func(ctx context.Context, hurry <-chan struct{}, publish func(frame)) {
		ctx, cancel := context.WithCancel(ctx)
		drawn := &stream{ctx: ctx, request: r.Clone(ctx), wake: make(chan struct{}, 1), hurry: hurry}
		defer drawn.helpers.Wait()
		defer cancel()
		var now frame
		drawn.relay = func(u update) {
			now.number++
			now.message = encode(u)
			now.pieces = drawn.shown
			if u.Lost != nil {
				now.lost = *u.Lost
			}
			publish(now)
		}
		show(drawn)
		now.ended = true
		publish(now)
	}
}

// changing follows a change with a look at all that is shown, so that the person sees it at once.
func (s *Server) changing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r)
		s.followed.hurryAll()
		s.drawings.hurryAll()
	})
}

func (s *stream) catchUp(seen, now frame) {
	if now.number == seen.number+1 {
		s.shown = now.pieces
		s.write(now.message)
		return
	}
	s.showPieces(now.pieces)
	if now.lost != seen.lost {
		s.send(update{Lost: &now.lost})
	}
}
