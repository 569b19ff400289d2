package skillserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/core/skills"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) {
	Init()
	m.Run()
}

// folderLibrary is a project's skills, and one that cannot be fetched.
type folderLibrary struct{ *skills.Project }

func (l folderLibrary) Search(_ context.Context, query string, _ int) ([]*heddlev1.Skill, error) {
	return l.Project.Search(query, catalog.DefaultMatches, false), nil
}

func (l folderLibrary) Read(_ context.Context, name string) (*catalog.Skill, error) {
	if found, ok := l.Lookup(name); ok {
		return &catalog.Skill{SkillBundle: found.Bundle, Entry: found.Skill, File: found.File}, nil
	} else if name == "away" {
		return nil, errors.New("the controller is away")
	}
	return nil, nil
}

func newShelf(t *testing.T) *Shelf {
	return &Shelf{Dir: t.TempDir(), Library: folderLibrary{skills.ReadProject(fstest.MapFS{
		".agents/skills/pdf/SKILL.md":       {Data: []byte("---\ndescription: Fill forms\n---\nRun the script.\n")},
		".agents/skills/pdf/scripts/run.sh": {Data: []byte("#!/bin/sh\necho filled\n"), Mode: 0o755},
		".agents/skills/pdf/font":           {Data: []byte{0, 1}},
	})}}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func connect(t *testing.T, transport mcp.Transport) *mcp.ClientSession {
	return must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil))(t)
}

func TestTheToolsThroughTheBridge(t *testing.T) {
	shelf := newShelf(t)
	var notes []string
	shelf.Note = func(use *heddlev1.SkillUse, dropped bool) {
		notes = append(notes, fmt.Sprint(use.GetName(), " ", len(use.GetSha256()), dropped))
	}
	server := must(Listen(t.Context(), t.TempDir(), shelf))(t)
	words := must(BridgeCommand(server.Socket()))(t)
	session := connect(t, &mcp.CommandTransport{Command: exec.CommandContext(t.Context(), words[0], words[1:]...)})
	type args = map[string]string
	for _, step := range []struct {
		tool   string
		args   args
		want   string
		failed bool
	}{
		{"search_skills", args{"query": "a form"}, "- pdf: Fill forms", false},
		{"search_skills", args{"query": "zebra"}, "No skill matches", false},
		{"drop_skill", args{"name": "pdf"}, "nothing to drop", false},
		{"load_skill", args{"name": "pdf-forms"}, "Perhaps one of these:\n- pdf", false},
		{"load_skill", args{"name": "away"}, "the controller is away", true},
		{"load_skill", args{}, "name", true},
		{"load_skill", args{"name": "PDF"}, "- font\n- scripts/run.sh\n\nRun the script.", false},
		{"load_skill", args{"name": "pdf", "file": "./scripts/run.sh"}, "echo filled", false},
		{"load_skill", args{"name": "pdf", "file": "font"}, "not UTF-8 text", false},
		{"load_skill", args{"name": "pdf", "file": "../other"}, "has no file", false},
		{"drop_skill", args{"name": "pdf"}, "Dropped", false},
		{"load_skill", args{"name": "pdf"}, filepath.Join(shelf.Dir, "pdf"), false},
	} {
		result := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: step.tool, Arguments: step.args}))(t)
		if text := result.Content[0].(*mcp.TextContent).Text; !strings.Contains(text, step.want) || result.IsError != step.failed {
			t.Errorf("%+v: got %q, failed: %v", step, text, result.IsError)
		}
	}
	if err := errors.Join(session.Close(), server.Close()); err != nil {
		t.Errorf("the bridge or the server ended badly: %v", err)
	}
	if want := []string{"pdf 64 false", "pdf 64 true", "pdf 64 false"}; !slices.Equal(notes, want) {
		t.Errorf("the notes are %q, want %q", notes, want)
	}
	if out := must(exec.CommandContext(t.Context(), filepath.Join(shelf.Dir, "pdf/scripts/run.sh")).Output())(t); string(out) != "filled\n" {
		t.Errorf("the script said %q", out)
	}
}

func TestALongPathAndAnOpenSession(t *testing.T) {
	server := must(Listen(t.Context(), filepath.Join(t.TempDir(), strings.Repeat("d", maxSocketPath)), newShelf(t)))(t)
	conn := must(new(net.Dialer).DialContext(t.Context(), "unix", server.Socket()))(t)
	session := connect(t, &mcp.IOTransport{Reader: conn, Writer: conn})
	if offered := must(session.ListTools(t.Context(), nil))(t); len(offered.Tools) != 3 {
		t.Errorf("the tools are %v", offered.Tools)
	}
	dir := filepath.Dir(server.Socket())
	if mode := must(os.Stat(dir))(t).Mode().Perm(); mode != 0o700 {
		t.Errorf("the socket's folder has the mode %v", mode)
	}
	if err := server.Close(); err != nil {
		t.Error(err)
	}
	_ = session.Wait() // It must end, however it does.
	if _, err := os.Stat(dir); err == nil {
		t.Errorf("%s is left", dir)
	}
}
