package forges

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

var (
	graphQLWords     = regexp.MustCompile(`\([^)]*\)|\.\.\. on \w+|\w+: \w+|\w+|[{}]`)
	graphQLPageLimit = regexp.MustCompile(`(first|last): (100|[1-9][0-9]?)\b`)
)

// field is one of a query's selection.
type field struct {
	alias, name, arguments string
	inner                  []*field
}

// graphQL answers a query from a tree of all the fields that there are.
func graphQL(c *call, root object) (int, any) {
	query, _ := parseFields(graphQLWords.FindAllString(c.text("query"), -1))
	data, err := selectFields(root, query[0].inner)
	if err != nil {
		return http.StatusOK, object{"errors": []object{message(err.Error())}}
	}
	return http.StatusOK, object{"data": data}
}

func (c *call) variable(name string) any {
	variables, _ := c.fields["variables"].(object)
	return variables[name]
}

func parseFields(words []string) (fields []*field, rest []string) {
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch word[0] {
		case '}':
			return fields, words
		case '{':
			fields[len(fields)-1].inner, words = parseFields(words)
		case '(':
			fields[len(fields)-1].arguments = word
		default:
			alias, name, hasAlias := strings.Cut(word, ": ")
			if !hasAlias {
				name = alias
			}
			fields = append(fields, &field{alias: alias, name: name})
		}
	}
	return fields, nil
}

func selectFields(value any, fields []*field) (any, error) {
	if list, isList := value.([]object); isList {
		selected := make([]any, len(list))
		for i, item := range list {
			var err error
			if selected[i], err = selectFields(item, fields); err != nil {
				return nil, err
			}
		}
		return selected, nil
	}
	from, isObject := value.(object)
	if !isObject {
		return value, nil
	}
	selected := object{}
	for _, f := range fields {
		if kind, isFragment := strings.CutPrefix(f.name, "... on "); isFragment {
			if from["__typename"] == kind {
				return selectFields(from, f.inner)
			}
			continue
		}
		inner, exists := from[f.name]
		if !exists {
			return nil, fmt.Errorf("there is no field %s", f.name)
		}
		if connection, _ := inner.(object); connection["nodes"] != nil && !graphQLPageLimit.MatchString(f.arguments) {
			return nil, fmt.Errorf("%s needs first or last, from 1 to 100", f.name)
		}
		var err error
		if selected[f.alias], err = selectFields(inner, f.inner); err != nil {
			return nil, err
		}
	}
	return selected, nil
}
