package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

var validVarName = lazy.Regexp(`^` + varName + `$`)

func (c *compiler) readVars() {
	c.vars = map[string]value{}
	c.lists = map[string][]string{}
	if n := c.top.own("vars"); n != nil {
		fields, err := n.AsMap()
		if err != nil {
			c.report.Addf(n.Line, "vars %v", err)
		}
		for _, f := range fields {
			if !validVarName().MatchString(f.Key) {
				c.report.Addf(f.Line, `the name of the var %.80q may hold only letters, digits, "_", "-" and "."`, f.Key)
			}
			c.varNames.known = append(c.varNames.known, f.Key)
			if f.Value.Kind == yamlfile.List {
				c.readList(f)
				continue
			}
			text, err := f.Value.AsText()
			if err != nil {
				c.report.Addf(f.Line, "the var %.80q %v", f.Key, err)
			}
			c.vars[f.Key] = value{text: text}
		}
	}
	c.readIssue()
	for _, name := range slices.Sorted(maps.Keys(c.opts.Vars)) {
		if _, isList := c.lists[name]; isList {
			c.lists[name] = splitList(c.opts.Vars[name])
		} else if v, declared := c.vars[name]; !declared {
			c.reportUndeclared(name)
		} else if v.outside == "" {
			c.vars[name] = value{text: c.opts.Vars[name]}
		}
	}
}

func (c *compiler) reportUndeclared(name string) {
	c.report.Addf(c.top.lineOf("vars", ""), "--var %.80q is not declared under vars%s", name, c.varNames.hint(name))
}

func (c *compiler) readList(f yamlfile.Field) {
	c.lists[f.Key] = []string{}
	for _, item := range f.Value.Items {
		text, err := item.AsText()
		if err != nil {
			c.report.Addf(item.Line, "an entry of the var %.80q %v", f.Key, err)
		}
		c.lists[f.Key] = append(c.lists[f.Key], text)
	}
}

// splitList reads the value that overrides a list: a JSON array, or entries between commas.
func splitList(text string) (entries []string) {
	if json.Unmarshal([]byte(text), &entries) == nil {
		return entries
	}
	entries = nil
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// listIn returns the entries of the var that a value is, if that is all of it and a list.
func (c *compiler) listIn(n *yamlfile.Node) (entries []string, isList bool) {
	name, opens := strings.CutPrefix(n.Text, "{{vars.")
	name, closes := strings.CutSuffix(name, "}}")
	entries, isList = c.lists[name]
	return entries, isList && opens && closes
}
