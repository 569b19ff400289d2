package profile

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// section is one map of a profile. A value that has a fault is reported and
// reads as absent, and so does null, which real profiles are full of.
type section struct {
	*reader
	// path is what stands before a key in a message, such as "roles.ops.".
	path   string
	fields []yamlfile.Field
}

// get returns a key's field, whose Value is nil if it is absent.
func (s section) get(key string) yamlfile.Field {
	i := slices.IndexFunc(s.fields, func(f yamlfile.Field) bool { return f.Key == key })
	if i < 0 || s.fields[i].Value.Kind == yamlfile.Null {
		return yamlfile.Field{Key: key}
	}
	return s.fields[i]
}

func (s section) fault(f yamlfile.Field, err error) {
	s.faults.Addf(f.Line, "%s%s %v", s.path, label(f.Typed()), err)
}

// label keeps a user's key short, and on one line.
func label(key string) string {
	const longest = 80
	return strings.Join(strings.Fields(strings.ToValidUTF8(key[:min(len(key), longest)], "")), " ")
}

// enter returns the map that a field holds, with its keys in lower case.
func (s section) enter(f yamlfile.Field) section {
	inner := section{reader: s.reader, path: s.path + label(f.Typed()) + "."}
	if f.Value != nil {
		var err error
		inner.fields, err = f.Value.AsKeywords(s.faults)
		if err != nil {
			s.fault(f, err)
		}
	}
	return inner
}

// knowing warns of every other key. Profiles are shared with other programs,
// so an unknown key is no fault.
func (s section) knowing(known ...string) section {
	const longestSlip = 2
	for _, f := range s.fields {
		if slices.Contains(known, f.Key) || f.IsAside() || s.warnings.Full() {
			continue
		}
		hint, key := "", label(f.Typed())
		nearest := words.Nearest(key, known)
		if levenshtein.ComputeDistance(strings.ToLower(key), nearest) <= longestSlip {
			hint = `; did you mean "` + nearest + `"?`
		}
		s.warnings.Addf(f.Line, "the profile's unknown key %q is ignored%s", s.path+key, hint)
	}
	return s
}

// read parses a field's single value.
func read[T any](s section, f yamlfile.Field, parse func(string) (T, error)) (value T, ok bool) {
	if f.Value == nil || f.Value.Kind == yamlfile.Null {
		return value, false
	}
	text, err := f.Value.AsText()
	if err == nil {
		value, err = parse(text)
	}
	if err != nil {
		s.fault(f, err)
		var none T
		return none, false
	}
	return value, true
}

// text reads a field's text, without the space around it.
func (s section) text(f yamlfile.Field, check func(string) error) string {
	text, _ := read(s, f, func(text string) (string, error) {
		text = strings.TrimSpace(text)
		return text, check(text)
	})
	return text
}
