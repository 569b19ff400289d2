package client

import (
	"context"
	"io"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/user/audit"
	"github.com/heddle-run/heddle/internal/user/runs"
)

// ReportFormat is a way to write a report.
type ReportFormat string

// The formats are those of `heddle report`. The keys of ReportJSON are kept from
// release to release, so a program may decode it.
const (
	ReportText     ReportFormat = "text"
	ReportMarkdown ReportFormat = "markdown"
	ReportJSON     ReportFormat = "json"
	ReportHTML     ReportFormat = "html"
)

// Report writes a run's Product Quality Report: what was asked, what was delivered,
// what checked it, who ran it at what cost, and every reservation. The run need not
// have ended. What the controller has lost is named in the report, and is no error.
func (c *Client) Report(ctx context.Context, w io.Writer, run string, format ReportFormat) error {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return err
	}
	return audit.WriteReport(ctx, c.conn, w, found, report.Format(format))
}
