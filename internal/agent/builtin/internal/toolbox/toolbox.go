// Package toolbox owns what the built-in producer can do on its host: the tools,
// their arguments and their limits. It knows nothing of the conversation.
package toolbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
)

// Config says what the tools may reach. The producer's Config explains the fields.
type Config struct {
	Dir               string
	ReadOnly          bool
	AlsoRead          []string
	AlsoWrite         string
	Visible           func(rel string) bool
	Env               []string
	AllowPrivateFetch bool
	// Secrets are hidden before a text is cut or searched, since part of one would
	// escape masking later. The caller still masks each result.
	Secrets mask.Secrets
	// Room returns how many bytes a result may have.
	Room func() int
}

// Box is the tools of one agent. It is not safe for concurrent use.
type Box struct {
	config     Config
	network    network
	background []background
	jobs       []Job
}

// New opens nothing.
func New(c Config) *Box { return &Box{config: c, network: systemNetwork()} }

// Tools returns those on offer.
func (b *Box) Tools() []Tool {
	tools := []Tool{b.readTool(), b.listTool(), b.searchTool()}
	if !b.config.ReadOnly {
		tools = append(tools, b.writeTool(), b.editTool(), b.shellTool())
	}
	return append(tools, b.fetchTool())
}

// Tool is one thing that a model can do.
type Tool struct {
	Name, Description string
	// Aliases are its names in other harnesses, on which models were trained.
	Aliases []string
	// Params start with the one that says best what a call is about.
	Params []Param
	// Run's error is for the model to read.
	Run func(context.Context, Args) (string, error)
}

// Type is a parameter's type, as JSON Schema spells it.
type Type string

// The types. The zero value is String.
const (
	String  Type = "string"
	Integer Type = "integer"
	Boolean Type = "boolean"
)

// Param is one argument of a tool.
type Param struct {
	Name        string   `json:"-"`
	Type        Type     `json:"type"`
	Description string   `json:"description,omitempty"`
	Required    bool     `json:"-"`
	Aliases     []string `json:"-"`
}

// Schema returns the parameters as a JSON schema. They keep their order, so that
// a model names a file before it writes the content.
func (t Tool) Schema() json.RawMessage {
	var properties, required []string
	for _, p := range t.Params {
		p.Type = cmp.Or(p.Type, String)
		name, _ := json.Marshal(p.Name)
		property, _ := json.Marshal(p) // Both are only strings.
		properties = append(properties, fmt.Sprintf("%s:%s", name, property))
		if p.Required {
			required = append(required, string(name))
		}
	}
	return fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%s]}`,
		strings.Join(properties, ","), strings.Join(required, ","))
}

// plain is a name without what spellings differ in.
func plain(name string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(name, func(r rune) bool {
		return r == '_' || r == '-' || r == ' '
	}), ""))
}

// Find returns the tool that a model means by name.
func Find(tools []Tool, name string) (Tool, bool) {
	name = plain(strings.TrimPrefix(name, "functions."))
	for _, t := range tools {
		if plain(t.Name) == name ||
			slices.ContainsFunc(t.Aliases, func(alias string) bool { return plain(alias) == name }) {
			return t, true
		}
	}
	return Tool{}, false
}

// Args are a call's arguments under their proper names. One that was left out
// reads as the zero value.
type Args struct {
	Text  map[string]string
	Int   map[string]int
	Flags map[string]bool
}

// Object returns a call's arguments as a JSON object, undoing the slips that
// leave no doubt: none at all, and an object encoded twice.
func Object(arguments string) (string, error) {
	var inner string
	if json.Unmarshal([]byte(arguments), &inner) == nil {
		arguments = inner
	}
	arguments = strings.TrimSpace(arguments)
	if arguments == "" {
		return "{}", nil
	}
	var value json.RawMessage
	if err := json.Unmarshal([]byte(arguments), &value); err != nil {
		return "", fmt.Errorf("the arguments are not valid JSON (%w)", err)
	}
	if value[0] != '{' {
		return "", errors.New("the arguments are not a JSON object")
	}
	return arguments, nil
}

// Parse reads the arguments in a JSON object. Unknown ones are ignored.
func (t Tool) Parse(object string) (Args, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(object), &fields); err != nil {
		return Args{}, err
	}
	given := map[string]json.RawMessage{}
	for name, value := range fields {
		if string(value) != "null" {
			given[plain(name)] = value
		}
	}
	args := Args{Text: map[string]string{}, Int: map[string]int{}, Flags: map[string]bool{}}
	for _, p := range t.Params {
		value := given[plain(p.Name)]
		for _, alias := range p.Aliases {
			if value == nil {
				value = given[plain(alias)]
			}
		}
		if value == nil && p.Required {
			return Args{}, fmt.Errorf("the argument %q is missing", p.Name)
		}
		if value != nil && !args.set(p, value) {
			return Args{}, fmt.Errorf("the argument %q must be of type %s", p.Name, cmp.Or(p.Type, String))
		}
	}
	return args, nil
}

// set takes numbers and booleans with or without quotes.
func (a Args) set(p Param, value json.RawMessage) bool {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	switch p.Type {
	case Integer:
		n, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
		if n > 0 {
			a.Int[p.Name] = int(min(n, 1<<30))
		}
		return err == nil
	case Boolean:
		flag, err := strconv.ParseBool(cmp.Or(text, "false"))
		a.Flags[p.Name] = flag
		return err == nil
	default:
		a.Text[p.Name] = text
		return value[0] != '{' && value[0] != '['
	}
}

// Cut returns at most limit bytes from the start of text, in whole characters.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 0; back < 3 && limit > 0 && text[limit]&0xC0 == 0x80; back++ {
		limit--
	}
	return text[:limit]
}

// Values returns the arguments for encoding as JSON.
func (a Args) Values() map[string]any {
	values := map[string]any{}
	for name, text := range a.Text {
		values[name] = text
	}
	for name, n := range a.Int {
		values[name] = n
	}
	for name, flag := range a.Flags {
		values[name] = flag
	}
	return values
}
