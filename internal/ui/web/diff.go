package web

import (
	"cmp"
	"fmt"
	"html/template"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/ui/web/markup"
	"github.com/heddle-run/heddle/internal/user/change"
)

const (
	// pageFiles is how many files a page of a diff has, and maxListedFiles how many its list.
	pageFiles      = 50
	maxListedFiles = 1000
	// A page shows this many lines, and this many of one file among others.
	maxPageLines = 10000
	maxFileLines = 1000
	// maxLineBytes is where a line of a diff or a log is cut.
	maxLineBytes = 2000
)

type diffLine struct {
	// Old and New are zero on the side that lacks the line.
	Old, New    int64
	Class, Sign string
	Text        template.HTML
}

// fileStat is a file's line in the list.
type fileStat struct {
	Name, Note     string
	Look           look
	Added, Deleted int64
	// Link leads to the file on its page.
	Link string
}

func (f fileStat) ID() string { return "file:" + plain.Line(f.Name) }

func (f fileStat) Base() string { return path.Base(f.Name) }

func (f fileStat) Folder() string { return strings.TrimSuffix(f.Name, f.Base()) }

type diffFile struct {
	fileStat
	Lines []diffLine
	// Hidden counts the lines that are left out, and Alone is a link to more of them.
	Hidden int
	Alone  string
}

type diffPage struct {
	paged[changedFile]
	Query   query
	Listed  []fileStat
	Files   []diffFile
	Command string
	// Sum has the lines of all files, if all have been compared.
	Sum fileStat
}

func (v *runView) drawDiff() (string, error) {
	task := v.query.Get("of")
	version := uint64(v.run.GetHead())
	if i, known := v.indexed.index[task]; known {
		version = uint64(2 * len(v.tasks[i].GetAttempts()))
		if v.task(i).Last().GetFinishedAt() != nil {
			version++
		}
	}
	return v.keep(version, func() (string, error) {
		page, err := v.diffPage(task)
		if err != nil {
			return "", err
		}
		return render("diff", page)
	})
}

func (v *runView) diffPage(task string) (diffPage, error) {
	page := diffPage{Query: v.query, Command: strings.TrimSpace("heddle diff " + v.run.GetId() + " " + task)}
	changes, err := change.Get(v.out.ctx, v.conn, v.run, task)
	if err != nil {
		return page, err
	}
	c := comparer{v.conn, v.run}
	all, err := c.list(v.out.ctx, changes)
	if err != nil {
		return page, err
	}
	if only := v.query.Get("file"); only != "" {
		all = slices.DeleteFunc(all, func(f changedFile) bool { return f.path() != only })
	}
	page.paged = pageOf(all, v.query, pageFiles)
	page.list(all)
	shown, err := c.complete(v.out.ctx, page.Rows)
	page.show(shown)
	return page, err
}

func (p *diffPage) list(all []changedFile) {
	// A list that cannot hold all files starts with those on this page.
	first := 0
	if len(all) > maxListedFiles {
		first = p.From - 1
	}
	for i, file := range all {
		stat := statOf(file)
		p.Sum.Added += stat.Added
		p.Sum.Deleted += stat.Deleted
		if i < first || len(p.Listed) == maxListedFiles {
			continue
		}
		number := ""
		if i >= pageFiles {
			number = strconv.Itoa(i/pageFiles + 1)
		}
		stat.Link = p.Query.With("page", number) + "#at=" + url.QueryEscape(stat.ID())
		p.Listed = append(p.Listed, stat)
	}
	if slices.ContainsFunc(all, func(f changedFile) bool { return f.entry != nil }) {
		p.Sum = fileStat{}
	}
}

func (p *diffPage) show(files []changedFile) {
	painter := markup.NewPainter()
	room := maxPageLines
	for _, file := range files {
		shown := diffFile{fileStat: statOf(file)}
		limit := room
		if p.Total > 1 {
			limit = min(room, maxFileLines)
			shown.Alone = p.Query.With("file", file.path())
		}
		if len(file.TextFragments) > 0 {
			language := painter.ForFile(file.path())
			for _, hunk := range file.TextFragments {
				shown.addHunk(hunk, language, limit)
			}
		}
		room = max(0, room-len(shown.Lines))
		p.Files = append(p.Files, shown)
	}
}

// addHunk shows as many of a hunk's lines as the file has room for.
func (f *diffFile) addHunk(hunk *gitdiff.TextFragment, language markup.Language, limit int) {
	lines := hunk.Lines[:max(0, min(len(hunk.Lines), limit-len(f.Lines)-1))]
	f.Hidden += len(hunk.Lines) - len(lines)
	if len(lines) == 0 {
		return
	}
	remark := func(text string) {
		f.Lines = append(f.Lines, diffLine{Class: "hunk", Text: template.HTML(template.HTMLEscapeString(visible(text)))})
	}
	remark(strings.TrimSpace(hunk.Header()))
	// Each side is code of its own, and the two together are not.
	var before []template.HTML
	if hunk.LinesDeleted > 0 {
		before = language.Lines(side(lines, gitdiff.Line.Old))
	}
	after := language.Lines(side(lines, gitdiff.Line.New))
	var o, n int64
	for _, line := range lines {
		var row diffLine
		switch line.Op {
		case gitdiff.OpAdd:
			row = diffLine{New: hunk.NewPosition + n, Class: "add", Sign: "+", Text: after[n]}
			n++
		case gitdiff.OpDelete:
			row = diffLine{Old: hunk.OldPosition + o, Class: "del", Sign: "−", Text: before[o]}
			o++
		default:
			row = diffLine{Old: hunk.OldPosition + o, New: hunk.NewPosition + n, Text: after[n]}
			o++
			n++
		}
		f.Lines = append(f.Lines, row)
		if line.NoEOL() {
			remark("no newline at the end")
		}
	}
}

func side(lines []gitdiff.Line, has func(gitdiff.Line) bool) (texts []string) {
	for _, line := range lines {
		if has(line) {
			texts = append(texts, visible(line.Line))
		}
	}
	return texts
}

func statOf(file changedFile) fileStat {
	stat := fileStat{Name: manifest.Quote(file.path()), Note: describeFile(file), Look: look{"waiting", "M", "modified"}}
	switch {
	case file.IsNew:
		stat.Look = look{"succeeded", "A", "new"}
	case file.IsDelete:
		stat.Look = look{"failed", "D", "deleted"}
	case file.IsRename:
		stat.Look = look{"running", "R", "renamed"}
	}
	for _, hunk := range file.TextFragments {
		stat.Added += hunk.LinesAdded
		stat.Deleted += hunk.LinesDeleted
	}
	return stat
}

func describeFile(file changedFile) string {
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(file.IsNew, "new")
	note(file.IsDelete, "deleted")
	note(file.IsRename, "renamed from "+manifest.Quote(file.OldName))
	note(file.IsBinary, "binary")
	note(cmp.Or(file.NewMode, file.OldMode) == symlinkMode, "symlink")
	note(file.NewMode == executableMode, "made executable")
	note(file.OldMode == executableMode && file.NewMode != 0, "no longer executable")
	if e := file.entry; e != nil && tooLarge(*e) {
		notes = append(notes, fmt.Sprintf("%s → %s, past the %s that the page compares",
			byteSize(e.Before.Size), byteSize(e.After.Size), byteSize(maxDiffedFile)))
	}
	return joined(notes...)
}

// visible spells out what a line hides. Taking it away, as in a log, would keep
// a reviewer from seeing a part of the change.
func visible(line string) string {
	line = strings.TrimSuffix(line, "\n")
	var shown strings.Builder
	for i, r := range line {
		switch {
		case i >= maxLineBytes:
			return shown.String() + "… (" + byteSize(int64(len(line)-i)) + " more)"
		case r < ' ' && r != '\t':
			shown.WriteRune('␀' + r)
		case r != '\t' && unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&shown, "<U+%04X>", r)
		default:
			shown.WriteRune(r)
		}
	}
	return shown.String()
}
