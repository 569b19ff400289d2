package skillsupply

import (
	"context"
	"sync"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// maxWaitingNotes is how many loads and drops may wait for the controller.
const maxWaitingNotes = 1024

// notes journals loads and drops in order, without holding up the agent.
type notes struct {
	waiting chan *heddlev1.NoteSkillRequest
	stop    context.CancelFunc
	sending sync.WaitGroup
	// sent counts the notes that the controller took. It belongs to the sender until that has ended.
	added, sent int
}

func startNotes(ctx context.Context, controller heddlev1.RunnerServiceClient, attempt string) *notes {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	n := &notes{waiting: make(chan *heddlev1.NoteSkillRequest, maxWaitingNotes), stop: stop}
	n.sending.Go(func() {
		var number uint32
		for note := range n.waiting {
			number++
			note.Attempt = attempt
			note.Number = number
			if _, err := retry.Call(ctx, controller.NoteSkill, note); err == nil {
				n.sent++
			}
		}
	})
	return n
}

// add is called by one goroutine at a time.
func (n *notes) add(skill *heddlev1.SkillUse, dropped bool) {
	n.added++
	select {
	case n.waiting <- &heddlev1.NoteSkillRequest{Skill: skill, Dropped: dropped}:
	default:
	}
}

// close waits for the notes to go, briefly if the attempt has been stopped, and
// returns how many did not.
func (n *notes) close(ctx context.Context) (lost int) {
	patience := libraryPatience
	if ctx.Err() != nil {
		patience = time.Second
	}
	close(n.waiting)
	timer := time.AfterFunc(patience, n.stop)
	n.sending.Wait()
	timer.Stop()
	n.stop()
	return n.added - n.sent
}
