package web

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/access"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxStreams is for one session. A window that can be seen has two at most.
const maxStreams = 128

const howToSignIn = "Run `heddle ui --link` and open the link, or ask an admin for one."

// teamDoor lets in those who have signed in. The controller keeps their sessions, so that every
// node of a cluster knows them, and holds each call to their rights as it would on the command line.
type teamDoor struct {
	conn   *caller.Conn
	public *url.URL
	own    *certificate

	mu      sync.Mutex
	present map[string]*presence
}

// presence is a session that has streams open. They share one watch for its end.
type presence struct {
	lasts   context.Context
	end     context.CancelFunc
	streams int
}

func newTeamDoor(conn *caller.Conn, public *url.URL, own *certificate) *teamDoor {
	return &teamDoor{conn: conn, public: public, own: own, present: map[string]*presence{}}
}

// ownHost takes a number too, which is what a proxy or a health check sends, and no other site can.
func (d *teamDoor) ownHost(r *http.Request) bool {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	_, notANumber := netip.ParseAddr(host)
	return host == d.public.Hostname() || host == "localhost" || notANumber == nil || d.own.covers(host)
}

// ownOrigin takes this node's own name too, for when a cluster's shared one leads nowhere.
func (d *teamDoor) ownOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	return origin == d.public.String() || r.TLS != nil && origin == "https://"+r.Host ||
		r.TLS == nil && origin == "http://"+r.Host && isLoopback((&url.URL{Host: r.Host}).Hostname())
}

func (d *teamDoor) admit(ctx context.Context, session string) (context.Context, person, error) {
	if session == "" {
		return nil, person{}, turnedAway("You are not signed in. " + howToSignIn)
	}
	ctx = link.WithSession(ctx, session)
	controller, err := ask(ctx, func(ctx context.Context) (*heddlev1.GetControllerResponse, error) {
		return d.conn.FleetService().GetController(ctx, &heddlev1.GetControllerRequest{})
	})
	if errcode.Of(err) == errcode.SignedOut {
		return nil, person{}, turnedAway("Your session has ended. " + howToSignIn)
	}
	who := personOf(controller)
	who.SignedIn = true
	return ctx, who, err
}

func personOf(controller *heddlev1.GetControllerResponse) person {
	return person{Name: controller.GetCallerName(), Kind: words.Of(controller.GetCallerKind())}
}

func (d *teamDoor) stay(ctx context.Context, session string) (context.Context, func(), error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.present[session]
	if p == nil {
		p = &presence{}
		p.lasts, p.end = context.WithCancel(context.WithoutCancel(ctx))
		d.present[session] = p
		go func() {
			defer p.end()
			access.AwaitSignOut(p.lasts, d.conn)
		}()
	}
	if p.streams == maxStreams {
		return nil, nil, caller.Invalid("you have %d views open, which is the limit; close some", maxStreams)
	}
	p.streams++
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(p.lasts, cancel)
	return ctx, func() {
		unhook()
		cancel()
		d.depart(session, p)
	}, nil
}

func (d *teamDoor) depart(session string, p *presence) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.streams--
	if p.streams == 0 {
		p.end()
		delete(d.present, session)
	}
}

// signedIn answers a request to sign in. Without a session it only says whose link it is.
type signedIn struct {
	person
	Session string `json:"session,omitempty"`
}

func (d *teamDoor) signIn(ctx context.Context, form url.Values) (signedIn, error) {
	reply, err := d.conn.FleetService().SignIn(ctx, &heddlev1.SignInRequest{
		Link: caller.Text(form.Get("link")), Secret: caller.Text(form.Get("secret")),
	})
	if errcode.Of(err) == errcode.LinkSpent {
		err = turnedAway("This link has been used, or is too old. " + howToSignIn)
	}
	return signedIn{person{Name: reply.GetName(), Kind: words.Of(reply.GetKind())}, reply.GetSession()}, err
}

func (d *teamDoor) signOut(ctx context.Context, _ url.Values) (outcome, error) {
	_, err := d.conn.FleetService().SignOut(ctx, &heddlev1.SignOutRequest{})
	return outcome{Message: "Signed out."}, err
}
