package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/library"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) skillCommand() *cobra.Command {
	return parentOf(&cobra.Command{
		Use: "skill", Short: "Keep the library of skills that agents load",
		Example: "  heddle skill add ./skills\n  heddle skill search database migration",
	}, a.skillAddCommand(), a.skillListCommand(), a.skillSearchCommand(), a.skillShowCommand(),
		a.skillRemoveCommand(), a.skillNewCommand())
}

// skillRow is a skill as it is seen from a project. Numbers are text, as in protobuf JSON.
type skillRow struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	SHA256      string   `json:"sha256"`
	Size        int64    `json:"size,string"`
	Version     uint64   `json:"version,string"`
	Project     bool     `json:"project"`
	// File is the main file of a project's skill, and Shadows says that the library has its name too.
	File    string `json:"file,omitempty"`
	Shadows bool   `json:"shadows"`
}

func skillRows(found []*heddlev1.Skill, project *skills.Project, stored *skills.Index) []skillRow {
	rows := make([]skillRow, len(found))
	for i, s := range found {
		own, isOwn := project.Lookup(s.GetName())
		rows[i] = skillRow{
			Name:        s.GetName(),
			Description: s.GetDescription(),
			Tags:        show.List(s.GetTags()),
			SHA256:      s.GetSha256(),
			Size:        s.GetSize(),
			Version:     s.GetVersion(),
			Project:     isOwn,
			File:        own.File,
			Shadows:     isOwn && stored.Find(s.GetName()) != nil,
		}
	}
	return rows
}

// lookUpRows is skillRows for a few skills, when the library is not at hand.
func lookUpRows(
	ctx context.Context, conn *caller.Conn, project *skills.Project, found ...*heddlev1.Skill,
) ([]skillRow, error) {
	names := make([]string, len(found))
	for i, s := range found {
		names[i] = s.GetName()
	}
	stored, err := library.Find(ctx, conn, names...)
	return skillRows(found, project, stored), err
}

func (r skillRow) source() string {
	switch {
	case r.Shadows:
		return "project (shadows the library's)"
	case r.Project:
		return "project"
	}
	return "library"
}

func (a *app) saySkills(rows []skillRow, ifNone string) error {
	const descriptionWidth = 100
	return sayJSON(a, map[string][]skillRow{"skills": rows}, func() {
		if len(rows) == 0 {
			a.err.Say("%s", ifNone)
			return
		}
		table := [][]string{{"NAME", "FROM", "DESCRIPTION"}}
		for _, row := range rows {
			table = append(table, []string{row.Name, row.source(), ansi.Truncate(row.Description, descriptionWidth, "…")})
		}
		a.out.Table(table)
	})
}

// catalog warns of the project's broken skills.
func (a *app) catalog(conn *caller.Conn) *catalog.Catalog {
	c := library.Catalog(conn)
	for _, fault := range c.Project.Broken {
		a.err.Say("warning: %v", fault)
	}
	return c
}

func (a *app) skillListCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use:     "list",
		Short:   "List the library's skills and this project's",
		Example: "  heddle skill list\n  heddle skill list --json",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		stored, err := library.List(ctx, conn)
		if err != nil {
			return err
		}
		project := a.catalog(conn).Project
		visible := skills.NewIndex(slices.Concat(stored, project.All()))
		return a.saySkills(skillRows(visible.All(), project, skills.NewIndex(stored)),
			"There are no skills. Get a few with: "+a.hint("skill", "add", "--starters"))
	}))
}

func (a *app) skillSearchCommand() *cobra.Command {
	limit := count(catalog.DefaultMatches)
	cmd := a.showing(&cobra.Command{
		Use:     "search QUERY...",
		Short:   "Find skills as an agent would, best match first",
		Example: "  heddle skill search flaky test --limit 3",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		query := strings.TrimSpace(strings.Join(args, " "))
		if query == "" {
			return caller.Invalid("QUERY is empty; `heddle skill list` shows every skill")
		} else if limit > catalog.MaxMatches {
			return caller.Invalid("--limit is at most %d; `heddle skill list` shows every skill", catalog.MaxMatches)
		}
		c := a.catalog(conn)
		found, err := c.Search(ctx, query, int(limit))
		if err != nil {
			return err
		}
		rows, err := lookUpRows(ctx, conn, c.Project, found...)
		if err != nil {
			return err
		}
		return a.saySkills(rows, fmt.Sprintf("No skill matches %.80q.", query))
	}))
	cmd.Flags().Var(&limit, "limit", "the most matches to show")
	return cmd
}

func noSuchSkill(ctx context.Context, conn *caller.Conn, project *skills.Project, name string) error {
	stored, _ := library.List(ctx, conn) // Only for a hint.
	var names []string
	for _, skill := range slices.Concat(project.All(), stored) {
		names = append(names, skill.GetName())
	}
	if len(names) == 0 {
		return caller.Invalid("there is no skill named %.80q, nor any other; add some with `heddle skill add`", name)
	}
	return caller.Invalid("there is no skill named %.80q; the nearest is %s, and `heddle skill list` shows all",
		name, words.Nearest(name, names))
}

func (a *app) skillShowCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use:     "show NAME",
		Short:   "Print the skill that an agent would load in this project",
		Example: "  heddle skill show technical-writing",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		c := a.catalog(conn)
		skill, err := c.Read(ctx, args[0])
		if err != nil {
			return err
		} else if skill == nil {
			return noSuchSkill(ctx, conn, c.Project, args[0])
		}
		rows, err := lookUpRows(ctx, conn, c.Project, skill.Entry)
		if err != nil {
			return err
		}
		whole := struct {
			skillRow
			Files []string `json:"files"`
			Body  string   `json:"body"`
		}{skillRow: rows[0], Body: skill.GetBody()}
		for _, file := range skill.GetFiles() {
			whole.Files = append(whole.Files, file.GetPath())
		}
		return sayJSON(a, whole, func() {
			a.out.Table(slices.DeleteFunc([][]string{
				{"Name:", whole.Name}, {"Description:", whole.Description}, {"Tags:", strings.Join(whole.Tags, ", ")},
				{"From:", whole.source()}, {"Path:", whole.File}, {"SHA-256:", whole.SHA256},
				{"Files:", strings.Join(whole.Files, ", ")},
			}, func(row []string) bool { return row[1] == "" }))
			a.out.Say("\n%s", strings.TrimRight(whole.Body, "\n"))
		})
	}))
}

func (a *app) skillRemoveCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "remove NAME", Short: "Take a skill out of the library", Example: "  heddle skill remove refactoring",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		if err := skills.CheckName(args[0]); err != nil {
			return caller.Invalid("%w", err)
		}
		stored, err := library.Find(ctx, conn, args[0])
		if err != nil {
			return err
		}
		skill := stored.Find(args[0])
		project := library.Catalog(conn).Project
		own, isOwn := project.Lookup(args[0])
		if skill == nil && isOwn {
			return caller.Invalid("%s is not in the library: it is this project's own, in %s; delete it there",
				args[0], own.File)
		} else if skill == nil {
			return noSuchSkill(ctx, conn, project, args[0])
		}
		if err := library.Remove(ctx, conn, skill); err != nil {
			return err
		}
		return sayJSON(a, show.Proto{Message: skill}, func() {
			a.err.Say("Removed %s from the library.", skill.GetName())
			if isOwn {
				a.err.Say("This project still has its own, in %s.", own.File)
			}
		})
	}))
}
