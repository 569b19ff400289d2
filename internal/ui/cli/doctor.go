package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "doctor", Short: "Find what is wrong with this set-up, and say how to mend it",
		Long: `Check HEDDLE_HOME, the controller and its runners, the sandbox, the agent tools on
PATH, the producers and their keys, the gateway and git. It calls no model and
prints no key.
The exit status is 1 if there is a problem, and 0 if there are only notes.`,
		Example: "  heddle doctor\n  heddle doctor --json",
	}, func(ctx context.Context, _ []string) error {
		// If this fails, the program is looked up in PATH.
		executable, _ := os.Executable()
		findings := doctor.Examine(ctx, executable, version.String())
		if ctx.Err() != nil {
			return ctx.Err()
		}
		problems := 0
		for _, f := range findings {
			if f.Level == doctor.Problem {
				problems++
			}
		}
		err := sayJSON(a, struct {
			OK       bool             `json:"ok"`
			Findings []doctor.Finding `json:"findings"`
		}{problems == 0, findings}, func() { a.sayFindings(findings) })
		if err != nil || problems == 0 {
			return err
		}
		a.err.Say("Found %s.", words.Count(problems, "problem"))
		return exitFailed
	})
}

func (a *app) sayFindings(findings []doctor.Finding) {
	const row = "%-8s %-11s %s\n"
	for _, f := range findings {
		level := string(f.Level)
		if f.Level == doctor.Problem {
			level = strings.ToUpper(level)
		}
		fmt.Fprintf(a.out, row, level, f.Area, plain.Line(f.Text))
		if f.Mend != "" {
			fmt.Fprintf(a.out, row, "", "", "-> "+plain.Line(f.Mend))
		}
	}
}
