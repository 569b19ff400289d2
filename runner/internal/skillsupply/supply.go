// Package skillsupply owns an attempt's way to skills. Whatever goes wrong with it
// is a reservation, and never the attempt's failure.
package skillsupply

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

const (
	// libraryPatience is how long a task waits for the library, or for the journal.
	libraryPatience = 20 * time.Second
	// maxBrokenSkills is how many of a project's get a reservation each.
	maxBrokenSkills = 10
)

// Supply gives skills to one agent. Call Open, and after the agent's work Close.
type Supply struct {
	Attempt string
	Task    *heddlev1.TaskSpec
	Route   adapter.SkillRoute
	// ByCommand is for a harness, which can run `heddle skill` itself.
	ByCommand  bool
	Controller grpc.ClientConnInterface
	Temp       *launch.TempDirs
	Secrets    mask.Secrets

	server       *skillserver.Server
	notes        *notes
	reservations []*heddlev1.Reservation
}

// Open returns what the prompt says of skills, and paths with those that lead to them.
func (s *Supply) Open(ctx context.Context, paths launch.Paths) (prompt.Skills, launch.Paths) {
	if s.Route == adapter.SkillsInPrompt && len(s.Task.GetSkills()) == 0 && !s.ByCommand {
		return prompt.Skills{}, paths
	}
	library := &catalog.Catalog{
		Project: catalog.ReadProject(paths.Dir),
		Library: heddlev1.NewSkillServiceClient(s.Controller),
		Attempt: s.Attempt,
		Retry:   withinPatience,
	}
	s.reserveBroken(library.Project.Broken)
	overview := s.survey(ctx, library)
	if len(overview.Named)+len(overview.Others) == 0 && !overview.Partial && s.Route != adapter.SkillsBySocket {
		return prompt.Skills{}, paths
	}
	told, err := s.provide(ctx, library, overview, &paths)
	if err != nil {
		s.reserve("Check the runner's state folder.", "The agent ran without skills: %v.", err)
	}
	return told, paths
}

func (s *Supply) provide(
	ctx context.Context, library skillserver.Library, overview catalog.Overview, paths *launch.Paths,
) (prompt.Skills, error) {
	// The agent is shown only the shelf, and not the private folder around it.
	private, err := s.Temp.New()
	if err != nil {
		return prompt.Skills{}, err
	}
	s.notes = startNotes(ctx, heddlev1.NewRunnerServiceClient(s.Controller), s.Attempt)
	shelf := &skillserver.Shelf{Library: library, Dir: filepath.Join(private, "skills"), Note: s.notes.add}
	if err := os.Mkdir(shelf.Dir, 0o700); err != nil {
		return prompt.Skills{}, err
	}
	paths.Skills = shelf.Dir

	if s.Route == adapter.SkillsInPrompt {
		told := prompt.Skills{Texts: s.loadNamed(ctx, shelf, overview.Named), ByCommand: s.ByCommand}
		if s.ByCommand {
			told.Others = overview.Others
			told.Partial = overview.Partial
		}
		return told, nil
	}
	if s.server, err = skillserver.Listen(ctx, private, shelf); err != nil {
		return prompt.Skills{}, err
	}
	paths.SkillSocket = s.server.Socket()
	if bridge, err := skillserver.BridgeCommand(paths.SkillSocket); err == nil && s.Route == adapter.SkillsByBridge {
		paths.SkillBridge = bridge[0]
	}
	return prompt.Skills{Named: overview.Named, Others: overview.Others, Partial: overview.Partial}, nil
}

// Close returns the reservations. Its error is only about tidying up.
func (s *Supply) Close(ctx context.Context) (_ []*heddlev1.Reservation, err error) {
	if s.server != nil {
		err = s.server.Close()
	}
	if s.notes == nil {
		return s.reservations, err
	}
	if lost := s.notes.close(ctx); lost > 0 && ctx.Err() == nil {
		s.reserve("The task's log shows which skills its agent used.",
			"The journal lacks %s on loaded and dropped skills, which the controller did not take.",
			words.Count(lost, "note"))
	}
	return s.reservations, err
}

func withinPatience(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, libraryPatience)
	defer cancel()
	return retry.Do(ctx, nil, func() error { return call(ctx) })
}

func (s *Supply) reserve(suggestion, format string, args ...any) {
	concern := s.Secrets.Hide(fmt.Sprintf(format, args...))
	s.reservations = append(s.reservations, &heddlev1.Reservation{Concern: concern, Suggestion: suggestion})
}

func (s *Supply) reserveBroken(broken textfile.Faults) {
	for _, problem := range broken[:min(len(broken), maxBrokenSkills)] {
		s.reserve("Correct that file.", "A skill of the project was not loaded: %v.", problem)
	}
	if more := len(broken) - maxBrokenSkills; more > 0 {
		s.reserve("`heddle skill list` names them all.", "%d more of the project's skills are broken.", more)
	}
}

func (s *Supply) survey(ctx context.Context, library *catalog.Catalog) catalog.Overview {
	overview, err := library.Overview(ctx, s.Task.GetId()+" "+s.Task.GetPrompt(), s.Task.GetSkills())
	if ctx.Err() != nil {
		return catalog.Overview{}
	}
	if err != nil {
		s.reserve("Retry the task if it depends on a skill.",
			"The skill library did not answer, so the prompt lacked its skills: %s.", status.Convert(err).Message())
	}
	for _, name := range overview.Missing {
		s.reserve("Add it with `heddle skill add`, write it with `heddle skill new`, or correct the task's `skills`.",
			"The task ran without the skill %q, which was found in neither the project nor the library.", name)
	}
	return overview
}

// loadNamed loads the task's skills for an agent that cannot do so itself.
func (s *Supply) loadNamed(ctx context.Context, shelf *skillserver.Shelf, named []*heddlev1.Skill) []prompt.SkillText {
	var texts []prompt.SkillText
	size := 0
	for _, skill := range named {
		loaded, err := shelf.Load(ctx, skill.GetName())
		if err != nil {
			s.reserve("Retry the task if it depends on them.",
				"The task ran without the skill %q, and those that it names after it: %s.",
				skill.GetName(), status.Convert(err).Message())
			break
		}
		if loaded == nil {
			s.reserve("Add it again with `heddle skill add`.",
				"The task ran without the skill %q, which had just been removed.", skill.GetName())
			continue
		}
		texts = append(texts, prompt.SkillText{Name: loaded.GetName(), Body: loaded.GetBody(), Folder: loaded.Folder})
		size += len(loaded.GetBody())
	}
	if size > prompt.MaxSkillText {
		s.reserve("Name fewer skills, or use a tool that can load them itself.",
			"The task's skills were shortened to the %d KiB that a prompt has for them.", prompt.MaxSkillText>>10)
	}
	return texts
}
