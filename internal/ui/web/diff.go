package web

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/user/change"
)

const (
	// pageFiles is how many files a page of a diff has.
	pageFiles = 50
	// maxDiffedFile is the size past which a file is named, and not fetched.
	maxDiffedFile = 1 << 20
	// A page shows this many lines, and this many of one file among others.
	maxPageLines = 10000
	maxFileLines = 1000
	// maxLineBytes is where a line of a diff or a log is cut.
	maxLineBytes = 2000
)

type diffLine struct {
	// Old and New are zero on the side that lacks the line.
	Old, New          int64
	Class, Sign, Text string
}

type diffFile struct {
	Name, Note     string
	Added, Deleted int64
	Lines          []diffLine
	// Hidden counts the lines that are left out, and Alone is a link to more of them.
	Hidden int
	Alone  string
}

type diffPage struct {
	paged[manifest.Entry]
	Query   query
	Files   []diffFile
	Command string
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
		changes, err := change.Get(v.out.ctx, v.conn, v.run, task)
		if err != nil {
			return "", err
		}
		if only := v.query.Get("file"); only != "" {
			changes = slices.DeleteFunc(slices.Clone(changes), func(e manifest.Entry) bool { return v.fromTop(e) != only })
		}
		page := diffPage{
			paged:   pageOf(changes, v.query, pageFiles),
			Query:   v.query,
			Command: strings.TrimSpace("heddle diff " + v.run.GetId() + " " + task),
		}
		if page.Files, err = v.diffFiles(page.Rows); err != nil {
			return "", err
		}
		return render("diff", page)
	})
}

// fromTop is an entry's path as a patch has it.
func (v *runView) fromTop(e manifest.Entry) string {
	return path.Join(string(v.run.GetSnapshot().GetSubfolder()), e.Path)
}

func (v *runView) diffFiles(changes manifest.Changeset) (files []diffFile, err error) {
	var small manifest.Changeset
	for _, e := range changes {
		if max(e.Before.Size, e.After.Size) <= maxDiffedFile {
			small = append(small, e)
			continue
		}
		note := fmt.Sprintf("%s → %s, past the %s that the page compares",
			byteSize(e.Before.Size), byteSize(e.After.Size), byteSize(maxDiffedFile))
		files = append(files, diffFile{Name: manifest.Quote(v.fromTop(e)), Note: note})
	}
	var patch bytes.Buffer
	if err := change.WriteDiff(v.out.ctx, v.conn, &patch, v.run, small, tree.DiffOptions{}); err != nil {
		return nil, err
	}
	parsed, _, err := gitdiff.Parse(&patch)
	if err != nil {
		return nil, fmt.Errorf("the patch cannot be shown (%w); `heddle diff %s` prints it", err, v.run.GetId())
	}
	room := maxPageLines
	for _, file := range parsed {
		limit := min(room, maxFileLines)
		if len(parsed) == 1 {
			limit = room
		}
		shown := showFile(file, limit)
		room -= len(shown.Lines)
		if len(parsed) > 1 {
			shown.Alone = v.query.With("file", cmp.Or(file.NewName, file.OldName))
		}
		files = append(files, shown)
	}
	slices.SortStableFunc(files, func(a, b diffFile) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

func showFile(file *gitdiff.File, limit int) diffFile {
	shown := diffFile{Name: manifest.Quote(cmp.Or(file.NewName, file.OldName)), Note: describeFile(file)}
	add := func(line diffLine) {
		if len(shown.Lines) >= limit {
			shown.Hidden++
			return
		}
		line.Text = visible(line.Text)
		shown.Lines = append(shown.Lines, line)
	}
	for _, hunk := range file.TextFragments {
		shown.Added = shown.Added + hunk.LinesAdded
		shown.Deleted = shown.Deleted + hunk.LinesDeleted
		add(diffLine{Class: "hunk", Text: strings.TrimSpace(hunk.Header())})
		before := hunk.OldPosition
		after := hunk.NewPosition
		for _, line := range hunk.Lines {
			row := diffLine{Old: before, New: after, Text: line.Line}
			switch line.Op {
			case gitdiff.OpAdd:
				row.Old = 0
				row.Class = "add"
				row.Sign = "+"
			case gitdiff.OpDelete:
				row.New = 0
				row.Class = "del"
				row.Sign = "−"
			}
			before = before + min(row.Old, 1)
			after = after + min(row.New, 1)
			add(row)
			if line.NoEOL() {
				add(diffLine{Class: "hunk", Text: "no newline at the end"})
			}
		}
	}
	return shown
}

func describeFile(file *gitdiff.File) string {
	const symlink, executable = 0o120000, 0o100755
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
	note(cmp.Or(file.NewMode, file.OldMode) == symlink, "symlink")
	note(file.NewMode == executable, "made executable")
	note(file.OldMode == executable && file.NewMode != 0, "no longer executable")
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
