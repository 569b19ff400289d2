package tools

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// family is opencode or one of its forks. They share a command line, a config
// format and an event stream.
type family struct {
	name string
	// prefix starts the names of its variables.
	prefix string
	// The project's config files have these names, at its top and in these folders.
	configNames, configFolders []string
	// forced variables override the user's; defaults do not.
	forced, defaults []string
}

// Later rules win, so the order matters.
const readOnlyAgent = `{"mode":"primary","permission":{"*":"deny","read":"allow","glob":"allow","grep":"allow"}}`

func (f family) start(r Request) (*Session, error) {
	// Without a title the tool spends an unreported model call on one.
	args := []string{"run", "--format", "json", "--auto", "--dir", r.Dir, "--title", r.Title}
	if r.Model != "" {
		if strings.HasPrefix(r.Model, "-") {
			return nil, fmt.Errorf("%q is not a model; %s takes provider/model", r.Model, f.name)
		}
		args = append(args, "-m", r.Model)
	}
	var agent string
	if r.ReadOnly {
		// Configs merge, so a project could loosen an agent whose name it knew.
		agent = "heddle-read-only-" + strings.ToLower(rand.Text()[:12])
		args = append(args, "--agent", agent)
	}
	configVariable := f.prefix + "CONFIG_CONTENT"
	users, _ := r.getenv(configVariable)
	config, err := inlineConfig(users, agent)
	if err != nil {
		return nil, fmt.Errorf("%s is not a JSON object: %w; correct it or unset it", configVariable, err)
	}

	env := append([]string{
		configVariable + "=" + config,
		"PWD=" + r.Dir,           // The tools trust it over their real folder.
		"TMPDIR=" + r.TempDir,    // Each launch leaks a library there.
		f.prefix + "DB=:memory:", // Launches that share a database race on its schema.
		f.prefix + "DISABLE_AUTOUPDATE=1",
		f.prefix + "DISABLE_SHARE=1",
	}, f.forced...)
	for _, variable := range f.defaults {
		name, _, _ := strings.Cut(variable, "=")
		if _, set := r.getenv(name); !set {
			env = append(env, variable)
		}
	}

	before := f.survey(r.Dir)
	t := &transcript{tool: f.name, request: r}
	stdout := &lines{limit: maxEvent, line: t.readEvent, overlong: t.skipEvent}
	stderr := &lines{limit: maxWarning, line: t.readWarning, overlong: func([]byte) {}}
	return &Session{Args: args, Env: env, Stdout: stdout, Stderr: stderr, Conclude: func(exit Exit) Outcome {
		stdout.flush()
		stderr.flush()
		before.removeLitter()
		return t.outcome(exit)
	}}, nil
}

// object keeps its members as they were written.
type object map[string]json.RawMessage

// parseObject reads JSON that may have comments and trailing commas.
func parseObject(text []byte) (object, error) {
	o := object{}
	if len(bytes.TrimSpace(text)) == 0 {
		return o, nil
	}
	standard, err := hujson.Standardize(append(bytes.Clone(text), '\n'))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(standard, &o); err != nil || o == nil {
		return nil, errors.New("it holds another kind of value")
	}
	return o, nil
}

func (o object) encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // The tools expand {file:PATH} before they parse.
	err := encoder.Encode(o)
	return bytes.TrimSpace(out.Bytes()), err
}

// inlineConfig adds Heddle's settings to the user's own inline config.
func inlineConfig(users, agent string) (string, error) {
	config, err := parseObject([]byte(users))
	if err != nil {
		return "", err
	}
	config["autoupdate"] = json.RawMessage(`false`)
	config["share"] = json.RawMessage(`"disabled"`)
	config["snapshot"] = json.RawMessage(`false`)
	if agent != "" {
		agents, err := parseObject(config["agent"])
		if err != nil {
			return "", fmt.Errorf("agent: %w", err)
		}
		agents[agent] = json.RawMessage(readOnlyAgent)
		if config["agent"], err = agents.encode(); err != nil {
			return "", err
		}
	}
	text, err := config.encode()
	return string(text), err
}
