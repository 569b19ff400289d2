// Package schema owns the JSON Schemas of plans and profiles, which are for
// editors. They take every value that the real readers take, offer keys in lower
// case, and know only the shape of a file: the rules between its parts are for preflight.
package schema

import (
	"encoding/json"
	"io"
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/text/plain"
)

// draft is the one that most editors know.
const draft = "http://json-schema.org/draft-07/schema#"

// Schema has the keywords that these schemas use.
type Schema struct {
	Draft       string   `json:"$schema,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Ref         string   `json:"$ref,omitempty"`
	Type        []string `json:"type,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Minimum     *int     `json:"minimum,omitempty"`
	Above       *int     `json:"exclusiveMinimum,omitempty"`
	MinItems    int      `json:"minItems,omitempty"`
	MaxItems    *int     `json:"maxItems,omitempty"`
	Items       *Schema  `json:"items,omitempty"`
	Required    []string `json:"required,omitempty"`
	Properties  keys     `json:"properties,omitempty"`
	ByPattern   keys     `json:"patternProperties,omitempty"`
	// Closed stands in for Others where no other key is allowed.
	Closed      bool      `json:"-"`
	Others      *Schema   `json:"-"`
	AllOf       []*Schema `json:"allOf,omitempty"`
	AnyOf       []*Schema `json:"anyOf,omitempty"`
	OneOf       []*Schema `json:"oneOf,omitempty"`
	Not         *Schema   `json:"not,omitempty"`
	If          *Schema   `json:"if,omitempty"`
	Then        *Schema   `json:"then,omitempty"`
	Else        *Schema   `json:"else,omitempty"`
	Definitions keys      `json:"definitions,omitempty"`
}

type keys map[string]*Schema

// MarshalJSON spells a closed map with false, for which editors have their
// clearest message.
func (s *Schema) MarshalJSON() ([]byte, error) {
	type keywords Schema
	if s.Closed {
		return json.Marshal(struct {
			*keywords
			Others bool `json:"additionalProperties"`
		}{keywords: (*keywords)(s)})
	}
	return json.Marshal(struct {
		*keywords
		Others *Schema `json:"additionalProperties,omitempty"`
	}{(*keywords)(s), s.Others})
}

// Write writes s as JSON.
func (s *Schema) Write(w io.Writer) error { return plain.JSON(w, s, "  ") }

// ignoredKeys are the keys at the top of a file that no reader looks at.
func ignoredKeys() keys { return keys{`^(x-|\$schema$)`: {}} }

func typed(types ...string) *Schema { return &Schema{Type: types} }

func either(choices ...*Schema) *Schema { return &Schema{AnyOf: choices} }

func matching(pattern string) *Schema { return &Schema{Type: []string{"string"}, Pattern: pattern} }

func ref(name string) *Schema { return &Schema{Ref: "#/definitions/" + name} }

// a describes a value of a defined kind. This draft ignores what stands beside a $ref.
func a(kind, description string) *Schema {
	return &Schema{Description: description, AllOf: []*Schema{ref(kind)}}
}

func (s *Schema) about(description string) *Schema {
	s.Description = description
	return s
}

// given requires a key, with something after it.
func given(key string) *Schema {
	return &Schema{Required: []string{key}, Properties: keys{key: {Not: typed("null")}}}
}

// section is a map, for which nothing and an empty list may stand.
func section(properties keys) *Schema {
	return &Schema{Type: []string{"object", "null", "array"}, MaxItems: new(0), Properties: properties}
}

func closed(properties keys) *Schema {
	s := section(properties)
	s.Closed = true
	return s
}

func mapOf(kind, description string) *Schema {
	s := section(nil)
	s.Others = ref(kind)
	return s.about(description)
}

// orText lets a single value stand for a section.
func (s *Schema) orText() *Schema {
	s.Type = append(s.Type, "string", "number", "boolean")
	return s
}

// spellings matches words in any letter case, for which patterns have no flag.
// An enum's full name, which starts with prefix, is as good as its word.
func spellings(prefix string, words ...string) *Schema {
	var pattern strings.Builder
	choices := "(" + strings.Join(words, "|") + ")"
	if prefix != "" {
		choices = "(" + prefix + ")?" + choices
	}
	for _, r := range choices {
		if unicode.IsLetter(r) {
			pattern.WriteString("[" + string(unicode.ToUpper(r)) + string(r) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return matching(`^\s*` + pattern.String() + `\s*$`)
}

// values defines the kinds of single value. also is what else may stand for one
// that is not text.
func values(also ...*Schema) keys {
	const number = `\+?([0-9][0-9_]*\.?[0-9_]*|\.[0-9_]+)([eE][-+]?[0-9]+)?`
	value := func(forms ...*Schema) *Schema { return either(append(append(forms, typed("null")), also...)...) }
	word := func(prefix string, words ...string) *Schema {
		return value(&Schema{Enum: words}, spellings(prefix, words...))
	}
	scalar := typed("string", "number", "boolean")
	return keys{
		"text":   typed("string", "number", "boolean", "null"),
		"list":   {Type: []string{"array", "string", "number", "boolean", "null"}, Items: scalar},
		"flag":   value(typed("boolean"), spellings("", "true", "false", "yes", "no", "on", "off")),
		"count":  value(&Schema{Type: []string{"integer"}, Minimum: new(0)}, matching(`^\s*`+number+`\s*$`)),
		"amount": value(&Schema{Type: []string{"number"}, Above: new(0)}, matching(`^\s*`+number+`\s*$`)),
		"duration": value(&Schema{Type: []string{"number"}, Minimum: new(0)},
			matching(`^\s*(`+number+`\s*|\+?([0-9.]+\s*([nNuUµμmM]?[sS]|[mMhH])\s*)+)$`)),
		"tier":    word("tier_", "fast", "balanced", "deep"),
		"routing": word("routing_mode_", "pin", "auto", "hybrid"),
		"mode":    word("workspace_mode_", "snapshot", "direct", "none"),
		"history": either(word("", "full", "none"), &Schema{Type: []string{"integer"}, Minimum: new(1)},
			matching(`^\d+$`)),
		"pull_request": word("pull_request_mode_", "draft", "ready", "none"),
		"onFailure":    word("", "retry", "skip", "abort"),
	}
}
