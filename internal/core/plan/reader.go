package plan

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/plan/internal/script"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

const varName = `[\pL\pN_][\pL\pN_.-]*`

var placeholder = lazy.Regexp(`\{\{(item|vars\.` + varName + `)\}\}`)

// reader reads the values of a section, with placeholders replaced. A value
// that has a fault is reported and reads as absent.
type reader struct {
	*compiler
	*section
	owner string // for messages
	task  int
	item  *value // nil outside a for_each
	// outer is set for a map under outerKey of another section, which takes its faults.
	outer    *reader
	outerKey string
}

func (r *reader) fault(line int, key string, err error) {
	if r.outer != nil {
		r.outer.fault(line, r.outerKey, sentencef("%s.%s %w", r.outerKey, key, err))
		return
	}
	if r.claim(key, reporter{task: r.task}) {
		r.report.Addf(line, "%s", describe(r.ownerOf(key, r.owner), key, err))
	}
}

// lookup returns the value of a placeholder, given without its braces.
func (r *reader) lookup(name string) (value, error) {
	if name == "item" {
		if r.item == nil {
			return value{}, errors.New("uses {{item}} outside a task with for_each; to mean that text itself, put it in a var")
		}
		return *r.item, nil
	}
	name = strings.TrimPrefix(name, "vars.")
	if _, isList := r.lists[name]; isList {
		return value{}, fmt.Errorf("has the list %.80q within a text: write it as a whole entry of a list, such as for_each", name)
	}
	v, declared := r.vars[name]
	if name == issueVar {
		r.usesIssue = true
	}
	switch {
	case declared:
		return v, nil
	case name == issueVar:
		return v, errors.New(`uses the var "issue", which is not declared under vars; ` +
			"a trigger with --issue-label gives it, and --var issue=TEXT tries that")
	}
	return v, fmt.Errorf("uses the var %.80q, which is not declared under vars%s", name, r.varNames.hint(name))
}

func (r *reader) lookupForScript(name string) (script.Value, error) {
	v, err := r.lookup(name)
	return script.Value{Text: v.text, Outside: v.outside != "", Later: v.later}, err
}

// expand replaces placeholders once: what a value holds stays text.
func (r *reader) expand(text string, use outsideUse) (string, error) {
	if !r.spend(len(text)) || !strings.Contains(text, "{{") {
		return text, nil
	}
	var firstErr error
	text = placeholder().ReplaceAllStringFunc(text, func(match string) string {
		name := strings.Trim(match, "{}")
		v, unknown := r.lookup(name)
		filled, refused := v.fill(name, use)
		firstErr = cmp.Or(firstErr, unknown, refused)
		if !r.spend(len(filled)) {
			return ""
		}
		return filled
	})
	return text, firstErr
}

func (r *reader) textOf(key string, n *yamlfile.Node) (text string, ok bool) {
	if n == nil {
		return "", false
	}
	r.warnOfText(key, n)
	text, err := n.AsText()
	if err == nil {
		text, err = r.expand(text, outsideUses[key])
	}
	if err != nil {
		r.fault(n.Line, key, err)
		return "", false
	}
	return text, true
}

func (r *reader) text(key string) string {
	text, _ := r.textOf(key, r.value(key))
	return text
}

// script reads a shell command, in which each placeholder becomes one word.
func (r *reader) script(key string) string {
	n := r.value(key)
	if n == nil {
		return ""
	}
	r.warnOfText(key, n)
	r.warnOfScript(key, n)
	text, err := n.AsText()
	if err == nil && r.spend(len(text)) && len(text) <= maxTextBytes && strings.Contains(text, "{{") {
		if r.scripts[n] == nil {
			r.scripts[n] = script.Parse(text, placeholder(), maxTextBytes)
		}
		text, err = r.scripts[n].Render(r.lookupForScript)
		r.spend(max(len(text)-len(n.Text), 0))
	}
	if err == nil && len(text) <= maxTextBytes && r.tooBig == nil {
		err = shell.Check(text)
	}
	if err != nil {
		r.fault(n.Line, key, err)
	}
	return text
}

// parsed reads a value that is not text.
func parsed[T any](r *reader, key string, parse func(string) (T, error)) (value T, ok bool) {
	n := r.value(key)
	if n != nil && n.Kind != yamlfile.Scalar {
		r.fault(n.Line, key, errors.New("must be a single value, not a list or a map"))
		return value, false
	}
	text, ok := r.textOf(key, n)
	if !ok {
		return value, false
	}
	value, err := parse(text)
	if err != nil {
		r.fault(n.Line, key, err)
	}
	return value, err == nil
}

func (r *reader) flag(key string) bool {
	value, _ := parsed(r, key, yamlfile.ParseBool)
	return value
}

func (r *reader) duration(key string, fallback time.Duration) *durationpb.Duration {
	if d, ok := parsed(r, key, yamlfile.ParseDuration); ok {
		return durationpb.New(d)
	}
	return durationpb.New(fallback)
}

// each calls use with the text and the line of every entry of a list.
func (r *reader) each(key string, use func(text string, line int)) {
	r.eachWritten(key, func(text string, written *yamlfile.Node) { use(text, written.Line) })
}

// eachWritten is each for a caller that needs the entry as it was written.
func (r *reader) eachWritten(key string, use func(text string, written *yamlfile.Node)) {
	n := r.value(key)
	if n == nil {
		return
	}
	r.warnOfList(key, n)
	items, err := n.AsList()
	if err != nil {
		r.fault(n.Line, key, err)
	}
	for _, item := range items {
		if !r.spend(1) {
			return
		}
		if item.Kind == yamlfile.Null {
			r.fault(item.Line, key, errors.New("has an empty entry"))
		} else if entries, isList := r.listIn(item); isList {
			for _, entry := range entries {
				if r.spend(len(entry)) {
					use(entry, item)
				}
			}
		} else if text, ok := r.textOf(key, item); ok {
			use(text, item)
		}
	}
}

// texts reads a list of plain values.
func (r *reader) texts(key string) (texts []string) {
	r.each(key, func(text string, _ int) { texts = append(texts, text) })
	return texts
}

// resolved reads a list of paths and patterns.
func (r *reader) resolved(key string) (entries []string) {
	r.eachWritten(key, func(entry string, written *yamlfile.Node) {
		r.warnOfPath(key, entry, written.Line)
		resolved, err := r.paths.resolve(key, entry)
		if err == nil && r.usesOutside(written.Text) {
			err = r.checkOutsidePaths(resolved)
		}
		if err != nil {
			r.fault(written.Line, key, err)
		}
		entries = append(entries, resolved...)
	})
	return distinct(entries)
}

// pairs reads a map of texts. A task's pairs go on top of the default ones.
func (r *reader) pairs(key string) (pairs map[string]string) {
	for _, n := range []*yamlfile.Node{r.defaults.own(key), r.own(key)} {
		if n == nil {
			continue
		}
		fields, err := n.AsMap()
		if err != nil {
			r.fault(n.Line, key, err)
		}
		for _, f := range fields {
			name, err := r.expand(f.Key, refusesOutside)
			if err != nil {
				r.fault(f.Line, key, err)
			} else if value, ok := r.textOf(key, f.Value); ok && r.spend(1) {
				if pairs == nil {
					pairs = map[string]string{}
				}
				pairs[name] = value
			}
		}
	}
	return pairs
}

// distinct drops repeats and keeps the order.
func distinct(list []string) []string {
	if len(list) < 2 {
		return list
	}
	seen, kept := make(map[string]bool, len(list)), list[:0]
	for _, s := range list {
		if !seen[s] {
			seen[s] = true
			kept = append(kept, s)
		}
	}
	return kept
}
