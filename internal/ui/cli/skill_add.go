package cli

import (
	"context"
	"iter"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/library"
)

// additions is what `skill add` has done.
type additions struct {
	Added     []string     `json:"added"`
	Updated   []string     `json:"updated"`
	Unchanged []string     `json:"unchanged"`
	Broken    []skillFault `json:"broken"`
	Warnings  []skillFault `json:"warnings"`

	brokenSkills int
}

type skillFault struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

func (a *app) skillAddCommand() *cobra.Command {
	var starters bool
	cmd := a.showing(&cobra.Command{
		Use: "add [PATH...]", Short: "Add skills to the library, or update them",
		Long: "PATH is a skill's folder, its SKILL.md, a single NAME.md, or a folder with any\n" +
			"number of those. A broken skill is named, and the rest are added.",
		Example: "  heddle skill add ./release-notes\n  heddle skill add ~/.claude/skills\n  heddle skill add --starters",
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, paths []string) error {
		if len(paths) == 0 && !starters {
			return caller.Invalid("PATH is missing: give a skill's folder or file, or --starters")
		}
		if err := conn.Connect(ctx); err != nil {
			return err
		}
		return a.addSkills(ctx, conn, paths, starters)
	}))
	cmd.Flags().BoolVar(&starters, "starters", false,
		"add the skills that come with Heddle, apart from names that the library has")
	return cmd
}

func (a *app) addSkills(ctx context.Context, conn *caller.Conn, paths []string, starters bool) (err error) {
	did := &additions{
		Added: []string{}, Updated: []string{}, Unchanged: []string{}, Broken: []skillFault{}, Warnings: []skillFault{},
	}
	record := func(found skills.Found, change library.Outcome) {
		list := &did.Unchanged
		verb := "unchanged"
		switch change {
		case library.Added:
			list = &did.Added
			verb = "added"
		case library.Updated:
			list = &did.Updated
			verb = "updated"
		case library.Unchanged:
		}
		*list = append(*list, found.Skill.GetName())
		if !a.json {
			a.out.Say("%s %s", verb, found.Skill.GetName())
		}
	}
	if len(paths) > 0 {
		err = library.Add(ctx, conn, a.soundSkills(paths, did), true, record)
	}
	if starters && err == nil {
		err = library.Add(ctx, conn, skills.Starters(), false, record)
	}
	if err == nil && a.json {
		err = show.JSON(a.out, did)
	}
	if err != nil {
		return err
	}
	if total := len(did.Added) + len(did.Updated) + len(did.Unchanged); total > 1 && !a.json {
		a.err.Say("%s: %d added, %d updated, %d unchanged.",
			words.Count(total, "skill"), len(did.Added), len(did.Updated), len(did.Unchanged))
	}
	if did.brokenSkills > 0 {
		return caller.Invalid("%s could not be added; correct what is named above, and add again",
			words.Count(did.brokenSkills, "skill"))
	}
	return nil
}

// soundSkills reads the skills at paths, and tells of what is wrong as it goes.
func (a *app) soundSkills(paths []string, did *additions) iter.Seq[skills.Found] {
	sources := make([]skills.Source, len(paths))
	for i, path := range paths {
		sources[i] = skillSource(path)
	}
	tell := func(prefix string, faults textfile.Faults, list *[]skillFault) {
		for _, fault := range faults {
			a.err.Say("%s%v", prefix, fault)
			*list = append(*list, skillFault(fault))
		}
	}
	return func(yield func(skills.Found) bool) {
		for found := range skills.Walk(sources...) {
			tell("warning: ", found.Warnings, &did.Warnings)
			tell("", found.Faults, &did.Broken)
			if len(found.Faults) > 0 {
				did.brokenSkills++
			}
			if found.Bundle != nil && !yield(found) {
				return
			}
		}
	}
}

// skillSource follows a link that the user has named. Walk reports a path that is not there.
func skillSource(path string) skills.Source {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	dir, start := path, "."
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		dir = filepath.Dir(filepath.Clean(path))
		start = filepath.Base(path)
	}
	shown := dir
	// A skill may take its name from its folder.
	base := filepath.Base(dir)
	if (base == "." || base == "..") && (start == "." || skills.Key(start) == skills.Key(skills.MainFile)) {
		if whole, err := filepath.Abs(dir); err == nil {
			shown = whole
		}
	}
	return skills.Source{FS: os.DirFS(dir), Shown: shown, Start: start}
}
