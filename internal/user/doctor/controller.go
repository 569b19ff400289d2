package doctor

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/wire/link"
	"github.com/heddle-run/heddle/internal/wire/pki"
)

const (
	// endsSoon is how long before its end a certificate gets a note.
	endsSoon = 30 * 24 * time.Hour
	// dialPatience is for one of a token's addresses.
	dialPatience = 3 * time.Second

	loginAgain = "get a token from `heddle token create --kind user` on the controller, " +
		"and use it with `heddle login TOKEN` or in HEDDLE_TOKEN"
	joinAgain = "get a token from `heddle token create --kind runner` on the controller, " +
		"and start `heddle runner --join TOKEN`"
)

// checkController goes on to what only the controller knows, if it answers.
func (e exam) checkController(ctx context.Context) []Finding {
	findings, _ := e.checkIdentity(e.home.RunnerIdentity(), "this machine's runner", joinAgain)
	file := e.home.LoginFile()
	why := "you are logged in to it"
	switch {
	case token() != "":
		file = e.home.TokenFile(token())
		why = "HEDDLE_TOKEN names it"
		if _, err := link.Load(file); err != nil && (errors.Is(err, fs.ErrNotExist) || !exists(file)) {
			return append(findings, checkUnspentToken(ctx))
		}
	case !exists(file):
		why = "there is no login and no HEDDLE_TOKEN"
	}
	own, usable := e.checkIdentity(file, "your login", loginAgain)
	findings = append(findings, own...)
	if !usable {
		return findings
	}
	conn, err := caller.Locate(caller.Options{Executable: e.executable})
	if errors.Is(err, caller.ErrEmptyToken) {
		return append(findings, Controller.problem(caller.ErrEmptyToken.Error(), "give it a token, or unset it"))
	} else if err != nil {
		return append(findings, Controller.problem(err.Error(), "set HEDDLE_HOME to a folder that you can read"))
	}
	defer conn.Close()
	if !conn.HasState() {
		return append(findings, Controller.ok("none yet, and %s: the first run starts one on this machine", why))
	}
	if err := conn.Connect(ctx); errors.Is(err, caller.ErrDenied) {
		return append(findings, Controller.problem(fmt.Sprintf("%s refuses your login: %v", conn, err), loginAgain))
	} else if err != nil {
		return append(findings,
			Controller.problem(fmt.Sprintf("no answer from %s, which is used because %s: %v", conn, why, err),
				"check its log, the network, and that `heddle controller` runs there"))
	}
	about := conn.Controller()
	findings = append(findings,
		Controller.ok("%s, because %s; you are %s (%s)", conn, why, about.GetCallerName(), words.Of(about.GetCallerKind())))
	text := fmt.Sprintf("the controller is release %s, and this program %s", about.GetVersion(), e.version)
	if about.GetVersion() != e.version && conn.Laptop() {
		findings = append(findings, Controller.problem(text,
			"it takes no new run until its own have ended: wait, or cancel those in `heddle runs --state running`"))
	} else if about.GetVersion() != e.version {
		findings = append(findings, Controller.note(text, "install the same release on both"))
	}
	return append(findings, checkFleet(ctx, conn)...)
}

// checkIdentity looks at saved credentials, if there are any. usable is false if
// they are there and will not do.
func (e exam) checkIdentity(file, whose, mend string) (_ []Finding, usable bool) {
	identity, err := link.Load(file)
	if err != nil && (errors.Is(err, fs.ErrNotExist) || !exists(file)) {
		return nil, true
	}
	var certificate *x509.Certificate
	if err == nil {
		certificate, err = x509.ParseCertificate(identity.Certificate)
	}
	if err != nil {
		return []Finding{Controller.problem(fmt.Sprintf("cannot read the credentials of %s: %v", whose, err), mend)}, false
	}
	switch left, day := certificate.NotAfter.Sub(e.now), certificate.NotAfter.Format(time.DateOnly); {
	case left < 0:
		return []Finding{Controller.problem(fmt.Sprintf("the certificate of %s ended on %s", whose, day), mend)}, false
	case left < endsSoon:
		return []Finding{Controller.note(fmt.Sprintf("the certificate of %s ends on %s", whose, day), mend)}, true
	}
	return nil, true
}

// checkUnspentToken stops short of joining, which would spend a use of the token.
func checkUnspentToken(ctx context.Context) Finding {
	parsed, err := pki.ParseToken(token())
	if err != nil {
		return Controller.problem("HEDDLE_TOKEN: "+err.Error(), loginAgain)
	}
	dialer := net.Dialer{Timeout: dialPatience}
	for _, address := range parsed.Addresses {
		var conn net.Conn
		if conn, err = dialer.DialContext(ctx, "tcp", address); err == nil {
			conn.Close()
			return Controller.note("HEDDLE_TOKEN names the controller at "+address+
				", which takes connections; the token has not been used in this home, and doctor does not spend it",
				"use it with `heddle runs`, and run doctor again to check the fleet")
		}
	}
	return Controller.problem(fmt.Sprintf("cannot reach the controller at %s, which HEDDLE_TOKEN names: %v",
		strings.Join(parsed.Addresses, ", "), err),
		"check the network, and that `heddle controller` runs there")
}
