package cli

import (
	"io"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
)

// logFlags say how a service logs.
type logFlags struct{ format, level oneOf }

func (f *logFlags) add(cmd *cobra.Command) {
	f.format.words = []string{"text", "json"}
	f.level.words = []string{"info", "debug", "warn", "error"}
	cmd.Flags().Var(&f.format, "log-format", "how the log on stderr is written")
	cmd.Flags().Var(&f.level, "log-level", "the least that is logged")
}

func (f *logFlags) logger(name string, to io.Writer) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{
		Name: name, Output: to, JSONFormat: f.format.value == "json", Level: hclog.LevelFromString(f.level.String()),
	})
}

func newLogger(name string, to io.Writer) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: name, Output: to})
}
