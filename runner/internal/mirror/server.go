package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/room"
)

// This file has how git talks to a server, and how a refusal is told from a server that is away.

const (
	// listPatience bounds the first contact, and knockPatience the look at a server that git has failed at.
	listPatience  = 2 * time.Minute
	knockPatience = 10 * time.Second
)

// failedTalk is a git that has exited with an error while it talked to a server.
type failedTalk struct{ words string }

func (f failedTalk) Error() string { return f.words }

// said is the output of a git, and the masked end of its stderr.
type said struct{ stdout, stderr string }

// talk runs a git that is online, and returns what it said even if it fails.
func (c *clone) talk(ctx context.Context, g tree.Git, args ...string) (said, error) {
	masks := c.settings.masks()
	tail := logs.NewTail(masks)
	log := masks.Writer(c.log.Stderr)
	stdout, err := g.Tee(io.MultiWriter(tail, log)).Run(ctx, args...)
	_ = log.Close() // Whoever owns the log reports a failure.
	out := said{stdout: stdout, stderr: tail.End()}
	_, exited := errors.AsType[*exec.ExitError](err)
	// The disk that git calls full may be the server's.
	if exited || disk.IsFull(err) && disk.CheckFree(c.dir, room.Exhausted) == nil {
		return out, failedTalk{cmp.Or(fault.Excerpt(out.stderr), "git gave no reason")}
	}
	if ctx.Err() != nil {
		return out, context.Cause(ctx)
	}
	return out, disk.Explain(err, c.dir)
}

func talkFailed(err error) bool {
	_, failed := errors.AsType[failedTalk](err)
	return failed
}

// away returns the failure of a talk as one that may pass.
func (c *clone) away(action string, err error) error {
	if !talkFailed(err) {
		return err
	}
	return fault.New(fault.Process, "could not %s %s\n%s", action, repo.Key(c.url), err)
}

// listRemote returns what ls-remote says of the branches and tags.
func (c *clone) listRemote(ctx context.Context) (string, error) {
	list := func() (string, error) {
		silent := fault.New(fault.Process, "%s did not answer within %s", repo.Key(c.url), listPatience)
		ctx, cancel := context.WithTimeoutCause(ctx, listPatience, silent)
		defer cancel()
		c.chooseLogin(ctx)
		out, err := c.talk(ctx, c.online().Setenv("LC_ALL=C"),
			"ls-remote", "--symref", "origin", "HEAD", branchPrefix+"*", tagPrefix+"*")
		return out.stdout, cmp.Or(err, c.admitRedirect(out.stderr))
	}
	out, err := list()
	if !talkFailed(err) || !c.serverAnswers(ctx) {
		return out, c.away("reach", err)
	}
	// It may have come back just now, or be about to go.
	if out, err = list(); !talkFailed(err) || !c.serverAnswers(ctx) {
		return out, c.away("reach", err)
	}
	return "", refuse("%s is no repository that this runner's login may read; "+
		"check the URL, and git's credentials or the forge's token on the runner\n%s", repo.Key(c.url), err)
}

// Git follows a server's redirect by itself, and has no other way to say where to.
var redirected = lazy.Regexp(`(?m)^warning: redirecting to (\S+)`)

// admitRedirect refuses a repository that has been renamed or transferred out of the runner's grants.
func (c *clone) admitRedirect(stderr string) error {
	if match := redirected().FindStringSubmatch(stderr); match != nil && !c.store.Granted(match[1]) {
		return refuse("%s has moved to %s, which this runner was not granted; start the runner with --repo for that too",
			repo.Key(c.url), repo.Key(match[1]))
	}
	return nil
}

// serverAnswers reports whether the server is there, and in order. Git exits alike for all that goes wrong.
func (c *clone) serverAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, knockPatience)
	defer cancel()
	address, err := c.online().Run(ctx, "ls-remote", "--get-url", "origin") // The runner's settings may rewrite it.
	if err != nil {
		return false
	}
	if web, err := url.Parse(address); err == nil && (web.Scheme == "http" || web.Scheme == "https") {
		return webServerAnswers(ctx, web)
	}
	u, err := repo.Parse(address)
	if err != nil || u.Scheme == "file" {
		return err == nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", u.Address())
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// webServerAnswers asks as git does first, without a login.
func webServerAnswers(ctx context.Context, web *url.URL) bool {
	web.User = nil
	address := fmt.Sprintf("%s/info/refs?service=git-upload-pack", strings.TrimSuffix(web.String(), "/"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false
	}
	request.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	code := response.StatusCode
	return code < http.StatusInternalServerError && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout
}
