package toolbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/text/words"
)

const pageLines = 2000

var filePath = Param{
	Name: "path", Required: true, Description: "Relative to the working folder.",
	Aliases: []string{"file_path", "file", "filename"},
}

func (b *Box) readTool() Tool {
	return Tool{
		Name: "read", Aliases: []string{"read_file", "view", "cat"},
		Description: "Read a text file. A long one comes in pages.",
		Params: []Param{
			filePath,
			{
				Name: "offset", Type: Integer, Description: "The first line, from 1.",
				Aliases: []string{"start_line", "line_start"},
			},
			{Name: "limit", Type: Integer, Description: "How many lines."},
		},
		Run: func(_ context.Context, a Args) (string, error) {
			return at(a.Text["path"], b.toRead, func(p place) (string, error) {
				text, err := p.text(p.rel)
				if err != nil {
					return "", err
				}
				return page(b.config.Secrets.Hide(text), max(a.Int["offset"], 1), a.Int["limit"], b.config.Room())
			})
		},
	}
}

// page returns whole lines from the first one on, and says how to get the rest.
func page(text string, first, limit, room int) (string, error) {
	if text == "" {
		return "[the file is empty]", nil
	}
	if limit == 0 {
		limit = pageLines
	}
	var out strings.Builder
	total, last := 0, first-1
	for line := range strings.Lines(text) {
		total++
		switch {
		case total != last+1 || total-first >= limit:
		case out.Len()+len(line) <= room:
			out.WriteString(line)
			last++
		case total == first:
			fmt.Fprintf(&out, "%s\n[line %d has %d bytes, and is cut here]\n", Cut(line, room), total, len(line))
			last++
		}
	}
	if first > total {
		return "", fmt.Errorf("it has only %s", words.Count(total, "line"))
	}
	if last < total {
		fmt.Fprintf(&out, "[lines %d to %d of %d; go on with offset %d]", first, last, total, last+1)
	}
	return out.String(), nil
}

func (b *Box) writeTool() Tool {
	return Tool{
		Name: "write", Aliases: []string{"write_file", "create_file"},
		Description: "Create or replace a file, and the folders above it.",
		Params: []Param{filePath, {
			Name: "content", Required: true, Description: "The whole file.",
			Aliases: []string{"contents", "text", "file_text"},
		}},
		Run: func(_ context.Context, a Args) (string, error) {
			return at(a.Text["path"], b.toWrite, func(p place) (string, error) {
				content := a.Text["content"]
				if info, err := p.root.Stat(p.rel); err == nil && regular(info) != nil {
					return "", regular(info)
				}
				old, _ := p.text(p.rel)
				if strings.Contains(content, mask.Replacement) && b.config.Secrets.Hide(old) != old {
					return "", errors.New("it holds a secret that you see as " + mask.Replacement +
						", which this would destroy; use edit on the other parts")
				}
				if err := p.root.MkdirAll(filepath.Dir(p.rel), 0o777); err != nil {
					return "", err
				}
				done := fmt.Sprintf("Wrote %s to %s.", words.Count(len(content), "byte"), p.rel)
				return done, p.root.WriteFile(p.rel, []byte(content), 0o666)
			})
		},
	}
}

func (b *Box) editTool() Tool {
	return Tool{
		Name: "edit", Aliases: []string{"edit_file", "str_replace", "replace"},
		Description: "Replace one exact piece of a file's text.",
		Params: []Param{
			filePath,
			{
				Name: "old", Required: true,
				Description: "The text as it stands, with enough around it to occur only once.",
				Aliases:     []string{"old_string", "old_str", "old_text"},
			},
			{
				Name: "new", Required: true, Description: "What takes its place.",
				Aliases: []string{"new_string", "new_str", "new_text"},
			},
			{Name: "all", Type: Boolean, Description: "Replace every occurrence.", Aliases: []string{"replace_all"}},
		},
		Run: func(_ context.Context, a Args) (string, error) {
			return at(a.Text["path"], b.toWrite, func(p place) (string, error) {
				text, err := p.text(p.rel)
				if err != nil {
					return "", err
				}
				text, count, err := replace(text, a.Text["old"], a.Text["new"], a.Flags["all"])
				if err != nil {
					return "", err
				}
				done := fmt.Sprintf("Made %s in %s.", words.Count(count, "replacement"), p.rel)
				return done, p.root.WriteFile(p.rel, []byte(text), 0o666)
			})
		},
	}
}

func replace(text, old, replacement string, all bool) (string, int, error) {
	// Models write bare line feeds whatever the file has.
	if ends := strings.Count(text, "\r\n"); ends > 0 && ends == strings.Count(text, "\n") {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = crlf.Replace(old), crlf.Replace(replacement)
	}
	count := strings.Count(text, old)
	switch {
	case old == "":
		return "", 0, errors.New(`"old" is empty; use write for a whole file`)
	case count == 0:
		return "", 0, errors.New(
			`"old" does not occur in it; read the file again and copy the text exactly, with its spaces`)
	case count > 1 && !all:
		return "", 0, fmt.Errorf(`"old" occurs %d times; include more of the text around it, or set "all"`, count)
	case len(text)+count*(len(replacement)-len(old)) > maxFile:
		return "", 0, fmt.Errorf("it would grow past the limit of %d MiB", maxFile>>20)
	}
	return strings.ReplaceAll(text, old, replacement), count, nil
}
