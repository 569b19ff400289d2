package web

import (
	"io/fs"
	"net/http"
)

// route is one thing that a browser can ask for.
type route struct {
	pattern string
	handler http.Handler
	// public says that it needs no token. It must then show and change nothing of the controller's
	// without another secret.
	public bool
}

// routes is the one table of them.
func (s *Server) routes() []route {
	var routes []route
	public := func(pattern string, handler http.Handler) {
		routes = append(routes, route{pattern: pattern, handler: handler, public: true})
	}
	private := func(pattern string, handler http.Handler) {
		routes = append(routes, route{pattern: pattern, handler: handler})
	}

	static, _ := fs.ReadDir(files, "static") // It is embedded.
	for _, entry := range static {
		public("GET /static/"+entry.Name(), file(entry.Name()))
	}
	for pattern, show := range map[string]view{
		"/{$}":              s.showInbox,
		"/runs":             s.showRuns,
		"/runs/{run}":       s.showRun,
		"/runs/{run}/{tab}": s.showRun,
		"/triggers":         s.showTriggers,
		"/pulls":            s.showPulls,
		"/fleet":            s.showFleet,
		"/spending":         s.showSpending,
	} {
		public("GET "+pattern, file("shell.html"))
		private("GET /live"+pattern, s.staying(streaming(s.shared(show))))
	}
	private("GET /live/task/{run}", s.staying(streaming(s.showTask)))
	// A script cannot read why a socket was refused, so it asks here first.
	private("GET /admitted", http.HandlerFunc(sayWho))
	for name, do := range map[string]action{
		"approve": s.approve,
		"reject":  s.reject,
		"cancel":  s.cancel,
		"retry":   s.retry,
		"tell":    s.tell,
	} {
		private("POST /do/"+name, s.changing(s.acting(do)))
	}
	private("POST /do/fire", s.changing(answering(s.fire)))
	private("POST /do/pause", s.changing(answering(s.pause)))
	private("POST /do/resume", s.changing(answering(s.resume)))
	if team, is := s.door.(*teamDoor); is {
		public("POST /sign-in", answering(team.signIn))
		private("POST /sign-out", answering(team.signOut))
	}
	return routes
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		if r.public {
			mux.Handle(r.pattern, r.handler)
		} else {
			mux.Handle(r.pattern, s.private(r.handler))
		}
	}
	return s.guard(mux)
}

func file(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "static/"+name)
	})
}
