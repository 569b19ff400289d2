package skillserver

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/core/skills"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxFileText is how much of a file one call returns.
	maxFileText = 256 << 10
	// maxListing is the size of the list of a skill's files.
	maxListing  = 8 << 10
	suggestions = 3
)

type searchInput struct {
	Query string `json:"query" jsonschema:"A few words about the work to be done."`
	Limit int    `json:"limit,omitempty" jsonschema:"The most matches to return; 8 by default."`
}

type loadInput struct {
	Name string `json:"name" jsonschema:"The skill's name."`
	File string `json:"file,omitempty" jsonschema:"One of the skill's other files, to read in place of its instructions."`
}

type dropInput struct {
	Name string `json:"name" jsonschema:"The name of a skill that you have loaded."`
}

// AddTools gives a server search_skills, load_skill and drop_skill.
func AddTools(server *mcp.Server, shelf *Shelf) {
	addTool(server, "search_skills", "Search the library of skills, which are instructions for particular kinds of "+
		"work. Returns names and descriptions, best match first.", shelf.searchTool)
	addTool(server, "load_skill", "Get a skill's instructions and the list of its other files. With `file`, "+
		"get the text of that file.", shelf.loadTool)
	addTool(server, "drop_skill", "Put away a loaded skill that you no longer need. You can load it again.",
		shelf.dropTool)
}

func addTool[In any](server *mcp.Server, name, description string, answer func(context.Context, In) (string, error)) {
	tool := &mcp.Tool{
		Name: name, Description: description, Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint: true, OpenWorldHint: new(false),
		},
	}
	mcp.AddTool(server, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		text, err := answer(ctx, in)
		if err != nil {
			return nil, nil, fmt.Errorf("%s failed: %w. You can do the task without it", name, err)
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	})
}

func lines(found []*heddlev1.Skill) string {
	var out strings.Builder
	for _, skill := range found {
		out.WriteString(skills.Line(skill))
	}
	return out.String()
}

func (s *Shelf) searchTool(ctx context.Context, in searchInput) (string, error) {
	found, err := s.Library.Search(ctx, in.Query, in.Limit)
	switch {
	case len(found) > 0 && err != nil:
		return lines(found) + "These are the project's own skills. The shared library did not answer.\n", nil
	case len(found) > 0:
		return lines(found), nil
	}
	return fmt.Sprintf("No skill matches %.200q. Try other words, or go on without one.", in.Query), err
}

func (s *Shelf) loadTool(ctx context.Context, in loadInput) (string, error) {
	name := strings.TrimSpace(in.Name)
	loaded, err := s.load(ctx, name, in.File == "")
	switch {
	case err != nil:
		return "", err
	case loaded == nil:
		text := fmt.Sprintf("There is no skill named %.200q. Use search_skills, or go on without it.\n", name)
		if near, _ := s.Library.Search(ctx, name, suggestions); len(near) > 0 { // Only a hint.
			text += "Perhaps one of these:\n" + lines(near)
		}
		return text, nil
	case in.File != "":
		return loaded.fileText(in.File), nil
	}
	// The files come first, because tools cut a long result short at its end.
	text := "Skill: " + loaded.GetName() + "\n"
	if listing := listFiles(loaded.Skill); listing != "" {
		if loaded.Folder != "" {
			text += "Its folder, from which its scripts can be run: " + loaded.Folder + "\n"
		}
		text += "Its other files, which load_skill returns when given `file`:\n" + listing
	}
	return text + "\n" + loaded.GetBody(), nil
}

func listFiles(skill *catalog.Skill) string {
	var out strings.Builder
	for i, file := range skill.GetFiles() {
		if out.Len() > maxListing {
			fmt.Fprintf(&out, "- and %d more\n", len(skill.GetFiles())-i)
			break
		}
		if file.GetPath() != skills.MainFile {
			out.WriteString("- " + file.GetPath() + "\n")
		}
	}
	return out.String()
}

func (l *Loaded) fileText(asked string) string {
	name, where := asked, ""
	if l.Folder != "" {
		name, where = strings.TrimPrefix(asked, l.Folder+"/"), " The file is in "+l.Folder+"."
	}
	for _, file := range l.GetFiles() {
		switch content := file.GetContent(); {
		case file.GetPath() != path.Clean(name):
		case len(content) == 0:
			return file.GetPath() + " is empty."
		case !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0:
			return fmt.Sprintf("%s is not UTF-8 text.%s", file.GetPath(), where)
		case len(content) > maxFileText:
			return fmt.Sprintf("[These are the first %d KiB of %d bytes.%s]\n%s",
				maxFileText>>10, len(content), where, bytes.ToValidUTF8(content[:maxFileText], nil))
		default:
			return string(content)
		}
	}
	return fmt.Sprintf("The skill %s has no file %.200q. It has:\n- %s\n%s",
		l.GetName(), asked, skills.MainFile, listFiles(l.Skill))
}

func (s *Shelf) dropTool(_ context.Context, in dropInput) (string, error) {
	name := strings.TrimSpace(in.Name)
	if !s.drop(name) {
		return fmt.Sprintf("No skill named %.200q is loaded, so there is nothing to drop.", name), nil
	}
	return fmt.Sprintf("Dropped %s. Its instructions no longer apply.", name), nil
}
