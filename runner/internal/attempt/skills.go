package attempt

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

const (
	// libraryPatience is how long a task waits for the library, or for the journal.
	libraryPatience = 20 * time.Second
	// maxWaitingNotes is how many loads and drops may wait for the controller.
	maxWaitingNotes = 1024
	// maxBrokenSkills is how many of a project's get a reservation each.
	maxBrokenSkills = 10
)

// skillSupply is an attempt's way to skills. Whatever goes wrong with it is a
// reservation, and never the attempt's failure.
type skillSupply struct {
	// socket and folders go to the tool, and are empty if it gets no server.
	socket  string
	folders []string

	server *skillserver.Server
	notes  *skillNotes
}

// openSkills returns what the prompt says of skills. Call closeSkills afterwards.
func (a *attempt) openSkills(ctx context.Context) prompt.Skills {
	route := adapter.TraitsOf(a.tool()).Skills
	if route == adapter.SkillsInPrompt && len(a.task.GetSkills()) == 0 && !a.harness {
		return prompt.Skills{}
	}
	library := &catalog.Catalog{
		Project: catalog.ReadProject(a.dir), Library: heddlev1.NewSkillServiceClient(a.host.Controller),
		Attempt: a.lease.GetAttempt(), Retry: withinPatience,
	}
	a.reserveBroken(library.Project.Broken)
	overview := a.surveySkills(ctx, library)
	if len(overview.Named)+len(overview.Others) == 0 && !overview.Partial && route != adapter.SkillsBySocket {
		return prompt.Skills{}
	}
	dir, shelf, err := a.newShelf(ctx, library)
	if err == nil && route == adapter.SkillsInPrompt {
		told := prompt.Skills{Texts: a.loadNamed(ctx, shelf, overview.Named)}
		if a.harness {
			told.Others, told.Partial, told.ByCommand = overview.Others, overview.Partial, true
		}
		return told
	}
	if err == nil {
		a.skills.server, err = skillserver.Listen(ctx, dir, shelf)
	}
	if err != nil {
		a.reserveSkill("Check the runner's state folder.", "The agent ran without skills: %v.", err)
		return prompt.Skills{}
	}
	a.skills.socket, a.skills.folders = a.skills.server.Socket(), []string{shelf.Dir}
	return prompt.Skills{Named: overview.Named, Others: overview.Others, Partial: overview.Partial}
}

func (a *attempt) closeSkills(ctx context.Context) {
	if a.skills.server != nil {
		a.warn(a.skills.server.Close())
	}
	if a.skills.notes == nil {
		return
	}
	if lost := a.skills.notes.close(ctx); lost > 0 && ctx.Err() == nil {
		a.reserveSkill("The task's log shows which skills its agent used.", "The journal lacks %s on loaded and dropped skills, which the controller did not take.", words.Count(lost, "note"))
	}
}

func withinPatience(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, libraryPatience)
	defer cancel()
	return retry.Do(ctx, nil, func() error { return call(ctx) })
}

func (a *attempt) reserveSkill(suggestion, format string, args ...any) {
	a.reserve(&heddlev1.Reservation{Concern: a.host.Roster.Secrets().Hide(fmt.Sprintf(format, args...)), Suggestion: suggestion})
}

func (a *attempt) reserveBroken(broken textfile.Faults) {
	for i, fault := range broken {
		if i == maxBrokenSkills {
			a.reserveSkill("`heddle skill list` names them all.", "%d more of the project's skills are broken.", len(broken)-i)
			break
		}
		a.reserveSkill("Correct that file.", "A skill of the project was not loaded: %v.", fault)
	}
}

func (a *attempt) surveySkills(ctx context.Context, library *catalog.Catalog) catalog.Overview {
	overview, err := library.Overview(ctx, a.task.GetId()+" "+a.task.GetPrompt(), a.task.GetSkills())
	if err != nil && ctx.Err() == nil {
		a.reserveSkill("Retry the task if it depends on a skill.", "The skill library did not answer, so the prompt lacked its skills: %s.", status.Convert(err).Message())
	}
	if ctx.Err() != nil {
		return catalog.Overview{}
	}
	for _, name := range overview.Missing {
		a.reserveSkill("Add it with `heddle skill add`, write it with `heddle skill new`, or correct the task's `skills`.",
			"The task ran without the skill %q, which was found in neither the project nor the library.", name)
	}
	return overview
}

// newShelf also returns a private folder, beside the one that the agent is shown.
func (a *attempt) newShelf(ctx context.Context, library skillserver.Library) (string, *skillserver.Shelf, error) {
	dir, err := a.newScratch()
	if err != nil {
		return "", nil, err
	}
	a.skills.notes = startNotes(ctx, a.host.service(), a.lease.GetAttempt())
	shelf := &skillserver.Shelf{Library: library, Dir: filepath.Join(dir, "skills"), Note: a.skills.notes.add}
	return dir, shelf, os.Mkdir(shelf.Dir, 0o700)
}

// loadNamed loads the task's skills for an agent that cannot do so itself.
func (a *attempt) loadNamed(ctx context.Context, shelf *skillserver.Shelf, named []*heddlev1.Skill) (texts []prompt.SkillText) {
	size := 0
	for _, skill := range named {
		loaded, err := shelf.Load(ctx, skill.GetName())
		if err != nil {
			a.reserveSkill("Retry the task if it depends on them.", "The task ran without the skill %q, and those that it names after it: %s.", skill.GetName(), status.Convert(err).Message())
			break
		} else if loaded == nil {
			a.reserveSkill("Add it again with `heddle skill add`.", "The task ran without the skill %q, which had just been removed.", skill.GetName())
			continue
		}
		texts = append(texts, prompt.SkillText{Name: loaded.GetName(), Body: loaded.GetBody(), Folder: loaded.Folder})
		size += len(loaded.GetBody())
	}
	if size > prompt.MaxSkillText {
		a.reserveSkill("Name fewer skills, or use a tool that can load them itself.", "The task's skills were shortened to the %d KiB that a prompt has for them.", prompt.MaxSkillText>>10)
	}
	return texts
}

// skillNotes journals loads and drops in order, without holding up the agent.
type skillNotes struct {
	waiting chan *heddlev1.NoteSkillRequest
	stop    context.CancelFunc
	// sent yields the number of notes that the controller took, when no more will go.
	sent  chan int
	added int
}

func startNotes(ctx context.Context, service heddlev1.RunnerServiceClient, attempt string) *skillNotes {
	n := &skillNotes{waiting: make(chan *heddlev1.NoteSkillRequest, maxWaitingNotes), sent: make(chan int, 1)}
	ctx, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		number, sent := uint32(0), 0
		for note := range n.waiting {
			number++
			note.Attempt, note.Number = attempt, number
			if retry.Do(ctx, nil, func() error { _, err := service.NoteSkill(ctx, note); return err }) == nil {
				sent++
			}
		}
		n.sent <- sent
	}()
	return n
}

// add is called by one goroutine at a time.
func (n *skillNotes) add(skill *heddlev1.SkillUse, dropped bool) {
	n.added++
	select {
	case n.waiting <- &heddlev1.NoteSkillRequest{Skill: skill, Dropped: dropped}:
	default:
	}
}

// close waits for the notes to go, briefly if the attempt has been stopped, and
// returns how many did not.
func (n *skillNotes) close(ctx context.Context) (lost int) {
	patience := libraryPatience
	if ctx.Err() != nil {
		patience = time.Second
	}
	close(n.waiting)
	defer n.stop()
	defer time.AfterFunc(patience, n.stop).Stop()
	return n.added - <-n.sent
}
