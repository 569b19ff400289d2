package depfile

import (
	"encoding/json"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/mod/modfile"
)

func parseJSON(text []byte) (t table, err error) {
	err = json.Unmarshal(text, &t)
	return t, err
}

func parseTOML(text []byte) (t table, err error) {
	err = toml.Unmarshal(text, &t)
	return t, err
}

// parseGoMod has the lines of each directive, also of one that a later Go adds.
func parseGoMod(text []byte) (table, error) {
	file, err := modfile.ParseLax("go.mod", text, nil)
	if err != nil {
		return nil, err
	}
	// Even an empty go.mod makes a module of its folder, and so takes that out of ./...
	t := table{"module": []string{}}
	for _, statement := range file.Syntax.Stmt {
		switch s := statement.(type) {
		case *modfile.Line:
			addLine(t, s.Token[0], strings.Join(s.Token[1:], " "))
		case *modfile.LineBlock:
			for _, line := range s.Line {
				addLine(t, s.Token[0], strings.Join(line.Token, " "))
			}
		}
	}
	return t, nil
}

// parseINI has the lines of each section, and takes [options.entry_points] for a part of [options].
func parseINI(text []byte) (table, error) {
	t, section := table{}, ""
	for line := range strings.Lines(string(text)) {
		if header, isHeader := strings.CutPrefix(line, "["); isHeader {
			section, _, _ = strings.Cut(header, "]")
			section, _, _ = strings.Cut(section, ".")
		}
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			addLine(t, section, line)
		}
	}
	return t, nil
}

func addLine(t table, key, line string) {
	lines, _ := t[key].([]string)
	t[key] = append(lines, line)
}
