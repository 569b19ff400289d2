package toolbox

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	maxFindings = 500
	// maxMatch is how much of a matching line is shown.
	maxMatch = 300
)

var folderPath = Param{
	Name: "path", Description: "Where to look. The default is the working folder.",
	Aliases: []string{"dir", "directory", "folder", "file_path"},
}

// findings are lines, up to a limit.
type findings struct {
	text        strings.Builder
	count, room int
	full        bool
}

// add reports whether there was room.
func (f *findings) add(line string) bool {
	f.count++
	if f.count > maxFindings || f.text.Len()+len(line) > f.room {
		f.full = true
	} else {
		f.text.WriteString(line + "\n")
	}
	return !f.full
}

func (f *findings) String() string {
	switch {
	case f.full:
		return f.text.String() + "[there is more; narrow it with a path or a glob]"
	case f.count == 0:
		return "[nothing found]"
	}
	return f.text.String()
}

// walk visits the visible files at or below start that match glob, until visit
// returns false. It follows no links, and leaves out what it cannot read.
func (p place) walk(ctx context.Context, start, glob string, visit func(rel string) bool) error {
	if !doublestar.ValidatePattern(glob) {
		return fmt.Errorf("%q is not a valid glob", glob)
	}
	glob = strings.TrimPrefix(glob, "./")
	if glob == "" {
		glob = "**"
	} else if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	return fs.WalkDir(p.root.FS(), start, func(rel string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && rel == start:
			return err
		case err != nil:
		case entry.IsDir():
			if rel != start && (isGit(entry.Name()) || entry.Name() == "node_modules") {
				return fs.SkipDir
			}
		case !p.visible(rel):
		case doublestar.MatchUnvalidated(glob, rel) ||
			doublestar.MatchUnvalidated(glob, strings.TrimPrefix(rel, start+"/")):
			if !visit(rel) {
				return fs.SkipAll
			}
		}
		return nil
	})
}

func (b *Box) listTool() Tool {
	return Tool{
		Name: "list", Aliases: []string{"ls", "glob", "list_dir", "list_files", "list_directory"},
		Description: "List a folder, or with a glob the matching files at any depth below it.",
		Params: []Param{folderPath,
			{Name: "glob", Description: "Such as *.go or src/**", Aliases: []string{"pattern"}}},
		Run: func(ctx context.Context, a Args) (string, error) {
			return at(a.Text["path"], b.toRead, func(p place) (string, error) {
				found := &findings{room: b.config.Room()}
				if info, err := p.root.Stat(p.rel); err != nil || !info.IsDir() || a.Text["glob"] != "" {
					err := p.walk(ctx, p.rel, a.Text["glob"], func(rel string) bool {
						return found.add(path.Join(p.prefix, rel))
					})
					return found.String(), err
				}
				entries, err := fs.ReadDir(p.root.FS(), p.rel)
				for _, entry := range entries {
					if line, shown := b.entryLine(ctx, p, entry); shown && !found.add(line) {
						break
					}
				}
				return found.String(), err
			})
		},
	}
}

// entryLine shows a folder only if something in it can be seen.
func (b *Box) entryLine(ctx context.Context, p place, entry fs.DirEntry) (line string, shown bool) {
	rel := path.Join(p.rel, entry.Name())
	line = path.Join(p.prefix, rel)
	switch {
	case isGit(entry.Name()):
		return "", false
	case !entry.IsDir():
		return line, p.visible(rel)
	case b.config.Visible == nil:
		return line + "/", true
	}
	_ = p.walk(ctx, rel, "", func(string) bool { // What cannot be read cannot be seen.
		shown = true
		return false
	})
	return line + "/", shown
}

func (b *Box) searchTool() Tool {
	return Tool{
		Name: "search", Aliases: []string{"grep", "search_files"},
		Description: "Find the lines in text files that match a regular expression. Skips .git and node_modules.",
		Params: []Param{
			{
				Name: "pattern", Required: true, Description: "RE2 syntax; start with (?i) to ignore case.",
				Aliases: []string{"query", "regex", "text"},
			},
			folderPath,
			{Name: "glob", Description: "Only files that match, such as *.go", Aliases: []string{"include"}},
		},
		Run: b.search,
	}
}

func (b *Box) search(ctx context.Context, a Args) (string, error) {
	note := ""
	pattern, err := regexp.Compile(a.Text["pattern"])
	if err != nil {
		note = "[the pattern is no regular expression, so it was taken literally]\n"
		pattern, err = regexp.Compile(regexp.QuoteMeta(a.Text["pattern"]))
		if err != nil {
			return "", err
		}
	}
	return at(a.Text["path"], b.toRead, func(p place) (string, error) {
		found := &findings{room: b.config.Room()}
		err := p.walk(ctx, p.rel, a.Text["glob"], func(rel string) bool {
			if info, err := p.root.Lstat(rel); err != nil || !info.Mode().IsRegular() {
				return true // A link could lead to a file that is not visible.
			}
			text, _ := p.text(rel) // Binary and huge files have no lines.
			number := 0
			for line := range strings.Lines(b.config.Secrets.Hide(text)) {
				number++
				line = strings.TrimRight(line, "\r\n")
				match := pattern.FindStringIndex(line)
				if match == nil {
					continue
				}
				if match[1] > maxMatch {
					line = "..." + strings.ToValidUTF8(line[max(0, match[0]-maxMatch/3):], "")
				}
				if !found.add(fmt.Sprintf("%s:%d: %s", path.Join(p.prefix, rel), number, Cut(line, maxMatch))) {
					return false
				}
			}
			return true
		})
		return note + found.String(), err
	})
}
