package login

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/heddle-run/heddle/internal/base/disk"
)

const (
	// turnPatience is how long a launch has to refresh a token that is due, before the next one may. With
	// lateAnswers, it is less than a gate can hold another up.
	turnPatience = 30 * time.Second
	// lateAnswers is how long after a tool has read its login an answer may still be that to an earlier call.
	lateAnswers = 5 * time.Second
)

// loginCopy is a launch's copy of one file with tokens. One goroutine at a time uses it.
//
// The launch that has the turn finds its token expired, and so refreshes it with its next call. That
// is some minutes before the others would, and they get the new token in good time. If it makes no
// call until the token is due, every copy gets a gate, and the turn goes to the launch that asks first.
type loginCopy struct {
	file File
	root *os.Root
	name string
	// given is the host's version from which the copy was last made, and seen the copy as it was last read.
	given, seen []byte

	turn *flock.Flock
	// due is when other launches begin to wait for the turn, and rest when this one may next take it.
	due, rest time.Time
	// gate is nil unless it is shut. unused says that the tool does without the token that it was given.
	gate   *gate
	unused bool
}

func newLoginCopy(file File, root *os.Root, text []byte) *loginCopy {
	return &loginCopy{
		file:  file,
		root:  root,
		name:  filepath.Base(file.Path),
		given: text,
		seen:  text,
		turn:  flock.New(file.Path + turnSuffix),
	}
}

// ending returns the grants of d that the launch uses, and that end within a time.
func (c *loginCopy) ending(d document, within time.Duration, now time.Time) []grant {
	var found []grant
	for _, g := range c.file.grants(d) {
		if g.inUse() && g.endsWithin(within, now) {
			found = append(found, g)
		}
	}
	return found
}

// awaitTurn returns once the launch can start without redeeming a token that another is redeeming.
func (c *loginCopy) awaitTurn(ctx context.Context) error {
	for {
		c.follow()
		// Without a lock, as in a folder that is read-only, there is nothing to wait for.
		if err := c.takeTurn(time.Now()); err != nil || c.turn.Locked() ||
			c.ending(parse(c.given), dueBefore, time.Now()) == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lockPause):
		}
	}
}

// takeTurn does so if a token ends soon, and no other launch has the turn.
func (c *loginCopy) takeTurn(now time.Time) error {
	if now.Before(c.rest) || c.ending(parse(c.given), soonBefore, now) == nil {
		return nil
	}
	if locked, err := c.turn.TryLock(); !locked {
		return err
	}
	c.follow() // The last turn may have ended just now.
	hurried := parse(c.given)
	grants := c.ending(hurried, soonBefore, now)
	if grants == nil {
		return c.turn.Unlock()
	}
	c.due = now
	if c.ending(hurried, dueBefore, now) == nil {
		c.due = grants[0].expires().Add(-dueBefore)
	}
	// A token that never lasts longer would otherwise be refreshed with every call.
	c.rest = now.Add(soonBefore)
	for _, g := range grants {
		g.set(g.format.Expires, now.Add(-time.Minute).UnixMilli()/g.format.Unit.Milliseconds())
	}
	c.put(hurried.encode())
	return nil
}

// sync carries changes both ways. answered says that the tool has had an answer since the last time.
func (c *loginCopy) sync(now time.Time, answered bool) {
	if c.gate != nil {
		c.keepGate(now)
		return
	}
	if c.writeBack(now) != nil {
		return // The copy has the only good token. It is tried again, and close reports it.
	}
	c.follow()
	if c.turn.Locked() {
		c.endTurn(now, answered)
	} else if c.takeTurn(now) != nil {
		return // Without turns, the tool refreshes when it sees fit.
	}
	if c.needsGate(now) {
		c.gate = shutGate(c.root, c.name, c.seen)
	}
}

// endTurn does so if that is over.
func (c *loginCopy) endTurn(now time.Time, answered bool) {
	refreshed := c.ending(parse(c.given), soonBefore, now) == nil
	// A tool that is answered although its token is due does not use that token.
	c.unused = !refreshed && answered && now.After(c.due)
	if refreshed || c.unused || now.After(c.due.Add(turnPatience)) {
		_ = c.turn.Unlock() // It ends with the runner at the latest.
	}
}

func (c *loginCopy) needsGate(now time.Time) bool {
	return !c.turn.Locked() && !c.unused && c.ending(parse(c.given), dueBefore, now) != nil
}

// keepGate lets the tool read its login once it has the turn, or another launch's new token.
func (c *loginCopy) keepGate(now time.Time) {
	if c.gate.isBypassed() {
		c.openGate()
		return
	}
	c.follow()
	var err error
	if c.gate.isAsked() {
		c.rest = time.Time{}
		err = c.takeTurn(now)
		c.due = now.Add(lateAnswers)
	}
	if err != nil || !c.needsGate(now) {
		c.openGate()
	}
}

func (c *loginCopy) openGate() {
	if c.gate != nil {
		c.gate.open()
		c.gate = nil
	}
}

// writeBack gives the host the tokens that the launch has refreshed.
func (c *loginCopy) writeBack(now time.Time) error {
	text, _ := disk.ReadPlain(c.root.OpenFile, c.name, maxLoginBytes) // What cannot be read holds no token.
	if bytes.Equal(text, c.seen) {
		return nil
	}
	written := parse(text)
	for _, old := range c.file.grants(parse(c.given)) {
		if fresh := old.in(written); fresh.isRefreshOf(old, now) {
			if err := c.file.replaceTokens(old, fresh); err != nil {
				return err
			}
		}
	}
	c.seen = text
	return nil
}

// follow gives the launch the host's version, if that has changed.
func (c *loginCopy) follow() {
	// The user's own tool may be half way through writing it.
	if host := c.file.read(); !bytes.Equal(host, c.given) && parse(host) != nil {
		c.given = host
		c.unused = false
		c.put(host)
	}
}

// put fails only where the launch has spoiled its own folder.
func (c *loginCopy) put(text []byte) {
	var err error
	if c.gate != nil {
		err = c.gate.write(text)
	} else {
		err = writeInside(c.root, c.name, text)
	}
	if err == nil {
		c.seen = text
	}
}

func (c *loginCopy) close() error {
	c.openGate()
	return errors.Join(c.writeBack(time.Now()), c.turn.Close(), c.root.Close())
}
