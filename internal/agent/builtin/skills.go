package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heddle-run/heddle/internal/agent/builtin/internal/toolbox"
	"github.com/heddle-run/heddle/internal/base/version"
)

const (
	loadSkill = "load_skill"
	dropSkill = "drop_skill"

	skillTimeout = 2 * time.Minute
)

func skillName(args toolbox.Args) string {
	return strings.ToLower(strings.TrimSpace(args.Text["name"]))
}

// skillTools returns none if the library cannot be reached: a missing skill never blocks.
func (a *Agent) skillTools(ctx context.Context) []toolbox.Tool {
	if a.config.SkillSocket == "" {
		return nil
	}
	tools, err := a.connectSkills(ctx)
	if err != nil {
		a.emit(Event{Type: Notice, Text: fmt.Sprintf("going on without the skill library: %v", err)})
	}
	return tools
}

func (a *Agent) connectSkills(ctx context.Context) ([]toolbox.Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, skillTimeout)
	defer cancel()
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", a.config.SkillSocket)
	if err != nil {
		return nil, err
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "heddle-producer", Version: version.String()}, nil)
	session, err := client.Connect(ctx, &mcp.IOTransport{Reader: conn, Writer: conn}, nil)
	if err != nil {
		conn.Close()
		return nil, err
	}
	a.skills = session
	var tools []toolbox.Tool
	for served, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		tools = append(tools, toolbox.Tool{
			Name: served.Name, Description: served.Description, Params: paramsOf(served),
			Run: func(ctx context.Context, args toolbox.Args) (string, error) {
				return callSkillTool(ctx, session, served.Name, args)
			},
		})
	}
	return tools, nil
}

// paramsOf reads a schema of plain properties, the required ones first.
func paramsOf(tool *mcp.Tool) (params []toolbox.Param) {
	var schema struct {
		Required   []string
		Properties map[string]struct {
			Type        json.RawMessage // A name, or a list with "null".
			Description string
		}
	}
	data, _ := json.Marshal(tool.InputSchema) // It came as JSON.
	_ = json.Unmarshal(data, &schema)         // What does not fit is left out.
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property := schema.Properties[name]
		p := toolbox.Param{Name: name, Description: property.Description, Required: slices.Contains(schema.Required, name)}
		for _, kind := range []toolbox.Type{toolbox.Integer, toolbox.Boolean} {
			if strings.Contains(string(property.Type), string(kind)) {
				p.Type = kind
			}
		}
		if p.Required {
			params = slices.Insert(params, 0, p)
		} else {
			params = append(params, p)
		}
	}
	return params
}

func callSkillTool(ctx context.Context, session *mcp.ClientSession, name string, args toolbox.Args) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, skillTimeout)
	defer cancel()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: args.Values()})
	if err != nil {
		return "", fmt.Errorf("the skill library did not answer (%w); go on without it", err)
	}
	var parts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			parts = append(parts, text.Text)
		}
	}
	text := strings.Join(parts, "\n")
	if result.IsError {
		return "", errors.New(text)
	}
	return text, nil
}
