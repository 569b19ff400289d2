package report

import (
	"fmt"
	"io"
)

// Format is a way to write a report.
type Format string

// The formats.
const (
	FormatText     Format = "text"
	FormatMarkdown Format = "markdown"
	FormatJSON     Format = "json"
	FormatHTML     Format = "html"
)

// Writer returns the method that writes a report in this format.
func (f Format) Writer() (func(*Report, io.Writer) error, error) {
	switch f {
	case FormatText:
		return (*Report).WriteText, nil
	case FormatMarkdown:
		return (*Report).WriteMarkdown, nil
	case FormatJSON:
		return (*Report).WriteJSON, nil
	case FormatHTML:
		return (*Report).WriteHTML, nil
	}
	return nil, fmt.Errorf("the report has no format %.40q; choose text, markdown, json or html", string(f))
}
