package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) tellCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "tell RUN TASK TEXT...", Short: "Answer an agent's question, or send it a message",
		Long: "Answer an agent's question, which any user may. If it has asked none, send it a\n" +
			"message, which only the run's owner or an admin may. A running agent is stopped,\n" +
			"with any command of its own, and goes on with the message. Your name goes on record.",
		Example: `  heddle tell last migrate "Keep the old column until the next release."`,
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		message, err := runs.Tell(ctx, conn, run, runs.Telling{Task: args[0], Text: strings.Join(args[1:], " ")})
		if err != nil {
			return err
		}
		a.err.Say("%s", runs.DescribeTold(args[0], message))
		return a.printIfJSON(message)
	}))
}

// askUser tells a caller that the run goes on only once these tasks have their answers.
func (a *app) askUser(run string, asking []*heddlev1.Task) {
	const shown = 5
	a.err.Say("Run %s waits for %s.", run, words.Count(len(asking), "answer"))
	for _, task := range asking[:min(len(asking), shown)] {
		a.err.Say("Task %s asks:", task.GetId())
		for line := range strings.Lines(task.GetQuestion()) {
			a.err.Say("  | %s", strings.TrimRight(line, "\n"))
		}
		a.err.Say("  %s", a.hint("tell", run, task.GetId(), "ANSWER"))
	}
	a.err.Say("Afterwards:\n  %s", a.hint("wait", run))
}
