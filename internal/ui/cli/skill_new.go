package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/agent/builtin"
	"github.com/heddle-run/heddle/internal/base/abandon"
	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/library"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxCorrections is how often in a row a draft goes back to the model.
const maxCorrections = 3

const skillBrief = `Help me write a skill: instructions that a capable coding agent loads when it meets one kind of work.

Each of your replies is either a few short questions for me, or the whole of the file SKILL.md and nothing else. Ask only for what you cannot know, such as my project's commands and conventions, and invent none of those. The file has this form:

---
name: lowercase-words-with-hyphens
description: "What the skill does and when to use it, in under 300 characters. An agent decides from this line alone."
---

The instructions, in Markdown: concrete steps, the mistakes to avoid, and how to check the result. Leave out what any good programmer would do anyway. One page is usually enough.
`

const noQuestions = "I cannot answer questions. Decide for yourself, and reply with the whole file, " +
	"starting with its --- line."

// skillAuthor is one conversation about a new skill.
type skillAuthor struct {
	*app
	name, about, model, parent string
	yes, noAdd                 bool

	// answers is nil once nobody answers.
	answers *bufio.Reader
	talk    *conversation
}

func (a *app) skillNewCommand() *cobra.Command {
	s := &skillAuthor{app: a}
	cmd := &cobra.Command{
		Use: "new [NAME]", Short: "Write a skill, in conversation with a producer",
		Long: "A model asks what it needs to know, and drafts the skill until you accept it. Each\n" +
			"answer is one line of stdin. The result is NAME/SKILL.md; nothing is overwritten.",
		Example: "  heddle skill new\n  heddle skill new release-notes --about \"Release notes from our git log\" --yes",
	}
	cmd.Flags().StringVar(&s.about, "about", "", "`TEXT` that says what the skill is for")
	cmd.Flags().StringVar(&s.model, "model", "", "the producer to talk to, by its name or its `MODEL`")
	cmd.Flags().StringVarP(&s.parent, "output", "o", ".", "the `DIR` in which to make the skill's folder")
	cmd.Flags().BoolVarP(&s.yes, "yes", "y", false, "ask nothing: take the first valid draft, and add it to the library")
	cmd.Flags().BoolVar(&s.noAdd, "no-add", false, "do not add it to the library")
	return a.showing(cmd, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		s.name = args[0]
		if !s.yes {
			s.answers = bufio.NewReader(cmd.InOrStdin())
		}
		return s.run(ctx, conn)
	}))
}

func (s *skillAuthor) run(ctx context.Context, conn *caller.Conn) error {
	if s.name != "" {
		if err := cmp.Or(skills.CheckNewName(s.name), s.checkFree(s.name)); err != nil {
			return caller.Invalid("%w", err)
		}
	}
	if err := conn.Connect(ctx); err != nil {
		return err
	}
	writers, err := producer.Usable(ctx, conn, s.model)
	if err != nil {
		return err
	}
	if s.about == "" {
		s.about = s.ask(ctx, "What should the skill help an agent to do?")
	}
	s.about = cmp.Or(strings.TrimSpace(s.about), s.name)
	if s.about == "" {
		return caller.Invalid("say what the skill is for, with --about TEXT")
	}
	s.talk = s.converseWith(writers, withoutTools)
	defer s.talk.close()
	s.err.Say("Writing with %s.", s.talk.partner())
	bundle, err := s.converse(ctx)
	if err != nil {
		return err
	}
	dir, err := s.write(bundle)
	if err != nil {
		s.out.Say("%s", bundle.GetFiles()[0].GetContent())
		return fmt.Errorf("the skill is printed above, because it could not be saved: %w", err)
	}
	saved := map[string]string{"name": bundle.GetName(), "dir": dir}
	if err := sayJSON(s.app, saved, func() { s.out.Say("%s", dir) }); err != nil {
		return err
	}
	return s.offerToAdd(ctx, conn, dir)
}

func withoutTools(config *builtin.Config) { config.NoTools = true }

// ask returns one line. It returns "" for good once stdin has ended or ctx has.
func (s *skillAuthor) ask(ctx context.Context, question string) string {
	if s.answers == nil {
		return ""
	}
	fmt.Fprintf(s.err, "%s\n> ", plain.Text(question))
	from := s.answers
	line, err := abandon.IfEnded(ctx, func() (string, error) { return from.ReadString('\n') })
	if err != nil {
		s.answers = nil
		s.err.Say("")
	}
	return strings.TrimSpace(line)
}

func isYes(answer string) bool {
	return slices.Contains([]string{"y", "yes", "ok"}, strings.ToLower(answer))
}

func isNo(answer string) bool { return slices.Contains([]string{"n", "no"}, strings.ToLower(answer)) }

// converse returns the draft that the user has accepted.
func (s *skillAuthor) converse(ctx context.Context) (*heddlev1.SkillBundle, error) {
	message := skillBrief + "\nThe skill is for this: " + s.about + "\n"
	if s.name != "" {
		message += "Its name must be " + s.name + ".\n"
	}
	if s.answers == nil {
		message += noQuestions
	}
	for {
		bundle, err := s.draft(ctx, message)
		if err != nil {
			return nil, err
		}
		message = s.ask(ctx, "\n"+string(bundle.GetFiles()[0].GetContent())+
			"\nPress Enter to save this, say what to change, or say no to leave it.")
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case isNo(message):
			return nil, errors.New("nothing was saved")
		case message == "" || isYes(message):
			return bundle, nil
		}
	}
}

// draft passes questions to the user and faults to the model, until there is a valid skill.
func (s *skillAuthor) draft(ctx context.Context, message string) (*heddlev1.SkillBundle, error) {
	for corrections := 0; ; corrections++ {
		reply, err := s.talk.ask(ctx, message)
		if err != nil {
			return nil, fmt.Errorf("the model did not answer, and nothing was saved: %w", err)
		}
		text, isDraft := skills.DraftIn(reply)
		if !isDraft {
			message = s.ask(ctx, "\n"+strings.TrimSpace(reply))
			if message != "" {
				corrections = -1
				continue
			}
		}
		bundle, err := skills.Author(text, s.name)
		if err == nil && s.name == "" {
			err = s.checkFree(bundle.GetName())
		}
		switch {
		case err == nil:
			return bundle, nil
		case corrections == maxCorrections:
			return nil, fmt.Errorf("the model wrote no valid skill in %d tries, and nothing was saved; "+
				"try another with --model. Its last faults:\n%w", maxCorrections+1, err)
		case isDraft:
			s.err.Say("The draft goes back to the model:\n%v", err)
			message = "That file was refused. Correct this, and reply with the whole file:\n" + err.Error()
		default:
			message = noQuestions
		}
	}
}

// folder takes an -o that ends in the skill's name for the folder itself.
func (s *skillAuthor) folder(name string) string {
	if filepath.Base(s.parent) == name {
		return filepath.Clean(s.parent)
	}
	return filepath.Join(s.parent, name)
}

func (s *skillAuthor) checkFree(name string) error {
	entries, err := os.ReadDir(s.folder(name))
	if len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is taken; choose another name", s.folder(name))
	}
	return nil
}

func (s *skillAuthor) write(bundle *heddlev1.SkillBundle) (string, error) {
	dir := s.folder(bundle.GetName())
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(dir, skills.MainFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	_, err = file.Write(bundle.GetFiles()[0].GetContent())
	return dir, errors.Join(err, file.Close())
}

func (s *skillAuthor) offerToAdd(ctx context.Context, conn *caller.Conn, dir string) error {
	command := s.hint("skill", "add", dir)
	if s.noAdd || !s.yes && !isYes(s.ask(ctx, "Add it to the library? [y/N]")) {
		s.err.Say("Saved. Add it to the library with: %s", command)
		return ctx.Err()
	}
	return library.Add(ctx, conn, s.soundSkills([]string{dir}, &additions{}),
		false, func(found skills.Found, change library.Outcome) {
			if change == library.Added {
				s.err.Say("Added %s to the library.", found.Skill.GetName())
			} else {
				s.err.Say("The library already has a skill named %s. Replace it with: %s", found.Skill.GetName(), command)
			}
		})
}
