package adapter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"
)

// object is a JSON object that keeps its members as they were written, and in
// their order, since a later rule of a config outranks an earlier one.
type object []member

type member struct {
	name  string
	value json.RawMessage
}

// parseObject reads JSON that may have comments and trailing commas.
func parseObject(text []byte) (object, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	root, err := hujson.Parse(append(bytes.Clone(text), '\n'))
	if err != nil {
		return nil, err
	}
	root.Minimize()
	parsed, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it holds another kind of value")
	}
	var o object
	for _, m := range parsed.Members {
		name, _ := m.Name.Value.(hujson.Literal)
		o.put(name.String(), m.Value.Pack())
	}
	return o, nil
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

// get returns the value at a path, or nil.
func (o object) get(path ...string) json.RawMessage {
	i := o.index(path[0])
	if i < 0 {
		return nil
	}
	if len(path) == 1 {
		return o[i].value
	}
	return o.child(path[0]).get(path[1:]...)
}

// child returns the object at a path. Any other value counts as an empty one.
func (o object) child(path ...string) object {
	inner, _ := parseObject(o.get(path...))
	return inner
}

// valueAt returns the value at a path, or the zero value if it has another type.
func valueAt[T any](o object, path ...string) T {
	var value T
	_ = json.Unmarshal(o.get(path...), &value)
	return value
}

// put leaves a member that is there already in its place.
func (o *object) put(name string, value []byte) {
	if i := o.index(name); i >= 0 {
		(*o)[i].value = value
	} else {
		*o = append(*o, member{name, value})
	}
}

func (o *object) remove(name string) {
	*o = slices.DeleteFunc(*o, func(m member) bool { return m.name == name })
}

// merge lays another object over this one, at every depth.
func (o *object) merge(over object) {
	isObject := func(value []byte) bool { return bytes.HasPrefix(value, []byte("{")) }
	for _, m := range over {
		value := m.value
		if isObject(value) && isObject(o.get(m.name)) {
			inner := o.child(m.name)
			inner.merge(over.child(m.name))
			value = inner.encode()
		}
		o.put(m.name, value)
	}
}

func (o object) encode() []byte {
	out := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, "%s:%s", quoted(m.name), m.value)
	}
	return append(out, '}')
}

// plain is encode with the names at every depth spelled one way, whatever escapes they had.
func (o object) plain() []byte {
	var out object
	for _, m := range o {
		if inner := o.child(m.name); inner != nil {
			m.value = inner.plain()
		}
		out = append(out, m)
	}
	return out.encode()
}

// setting is a JSON value, and where it goes in a config.
type setting struct {
	path  []string
	value string
}

func (o *object) set(s setting) error {
	name := s.path[0]
	if len(s.path) == 1 {
		o.put(name, []byte(s.value))
		return nil
	}
	inner, err := parseObject(o.get(name))
	if err == nil {
		err = inner.set(setting{s.path[1:], s.value})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	o.put(name, inner.encode())
	return nil
}
