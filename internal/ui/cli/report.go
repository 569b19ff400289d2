package cli

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/user/audit"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// reportFormat is the value of --format. The zero value is none.
type reportFormat report.Format

// reportFormats has each format by its name, and by its other file extensions.
var reportFormats = map[string]report.Format{
	"text": report.FormatText, "txt": report.FormatText,
	"markdown": report.FormatMarkdown, "md": report.FormatMarkdown,
	"json": report.FormatJSON,
	"html": report.FormatHTML, "htm": report.FormatHTML,
}

func (f *reportFormat) Type() string   { return "text|markdown|json|html" }
func (f *reportFormat) String() string { return string(*f) }

func (f *reportFormat) Set(name string) error {
	format, known := reportFormats[strings.ToLower(name)]
	if !known {
		return errors.New("must be text, markdown, json or html")
	}
	*f = reportFormat(format)
	return nil
}

// settle chooses the format where --format did not.
func (f *reportFormat) settle(json bool, file string) error {
	extension := strings.TrimPrefix(filepath.Ext(file), ".")
	switch {
	case json && *f != "" && f.String() != "json":
		return caller.Invalid("--json and --format %s disagree; give one of them", f)
	case json:
		return f.Set("json")
	case *f != "":
		return nil
	case extension == "":
		return f.Set("text")
	case f.Set(extension) != nil:
		return caller.Invalid("the name %s does not say which format to write; "+
			"end it in .txt, .md, .json or .html, or give --format", manifest.Quote(file))
	}
	return nil
}

func (a *app) reportCommand() *cobra.Command {
	var format reportFormat
	var file word
	write := a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, _ []string) error {
		var whole bytes.Buffer
		if err := audit.WriteReport(ctx, conn, &whole, run, report.Format(format)); err != nil {
			return err
		}
		if file == "" || file == "-" {
			_, err := whole.WriteTo(a.out)
			return err
		}
		if err := os.WriteFile(string(file), whole.Bytes(), 0o666); err != nil {
			return caller.Invalid("cannot write the report: %w", err)
		}
		a.err.Say("Wrote the report of run %s to %s.", run.GetId(), manifest.Quote(string(file)))
		return nil
	})
	cmd := a.showing(&cobra.Command{
		Use: "report RUN", Short: "Write a run's Product Quality Report",
		Long: `Say what was asked, what was delivered, what checked it, who ran it at what cost,
and every reservation with a suggestion. The run need not have ended.`,
		Example: "  heddle report last\n  heddle report last -o report.html\n  heddle report last --format markdown",
	}, func(ctx context.Context, args []string) error {
		if err := format.settle(a.json, string(file)); err != nil {
			return err
		}
		return write(ctx, args)
	})
	cmd.Flags().Var(&format, "format", "how to write it (default: by the extension of -o, else text)")
	cmd.Flags().VarP(&file, "output", "o", "the `FILE` to write it to")
	return cmd
}
