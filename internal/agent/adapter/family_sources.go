package adapter

import (
	"bytes"
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/text/frontmatter"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// sources are the config files that a tool would load for a launch by hand.
type sources struct {
	// all is what they come to, together with the user's inline config.
	all object
	// project is what the project's files alone come to.
	project object
	// instructions are those of every file, which add up.
	instructions []string
	// plugins are the project's files and folders that name or hold a plugin.
	plugins []string
}

func (f family) readSources(r Request, inline object) sources {
	var s sources
	add := func(config object) {
		s.all.merge(config)
		s.instructions = append(s.instructions, valueAt[[]string](config, "instructions")...)
	}
	addOfProject := func(dir string) {
		for _, name := range f.configNames {
			file := filepath.Join(dir, name)
			config := f.readProjectConfig(file)
			add(config)
			s.project.merge(config)
			if len(valueAt[[]any](config, "plugin"))+len(valueAt[[]any](config, "plugins")) > 0 {
				s.plugins = append(s.plugins, file)
			}
		}
	}

	folders := f.userFolders(r)
	for _, dir := range folders {
		for _, name := range append([]string{"config.json"}, f.configNames...) {
			add(readConfig(filepath.Join(dir, name)))
		}
	}
	if file, _ := r.getenv(f.prefix + "CONFIG"); file != "" {
		add(readConfig(file))
	}
	project := r.projectFolders()
	for _, dir := range project {
		addOfProject(dir)
	}
	for _, dir := range project {
		for _, name := range f.configFolders {
			folder := filepath.Join(dir, name)
			folders = append(folders, folder)
			addOfProject(folder)
			for _, plugins := range []string{"plugin", "plugins"} {
				if len(filesBelow(filepath.Join(folder, plugins), "*.{ts,js}")) > 0 {
					s.plugins = append(s.plugins, filepath.Join(folder, plugins))
				}
			}
		}
	}
	add(inline)

	for _, folder := range folders {
		s.all.merge(readAgentFiles(folder))
	}
	return s
}

// userFolders hold the user's own config.
func (f family) userFolders(r Request) []string {
	var folders []string
	home, _ := r.getenv("HOME")
	if base, _ := r.getenv("XDG_CONFIG_HOME"); base != "" || home != "" {
		folders = append(folders, filepath.Join(cmp.Or(base, filepath.Join(home, ".config")), f.name))
	}
	if home != "" {
		folders = append(folders, filepath.Join(home, "."+f.name))
	}
	if dir, _ := r.getenv(f.prefix + "CONFIG_DIR"); dir != "" {
		folders = append(folders, dir)
	}
	return folders
}

var relativeFile = regexp.MustCompile(`\{file:([^/~}])`)

// readProjectConfig returns a config that means the same wherever it is put.
func (f family) readProjectConfig(file string) object {
	text := readAnywhere(file)
	if config, err := parseObject(text); err == nil && f.distrustsProject {
		text = withoutReferences(config.plain())
	}
	dir := strings.Trim(quoted(filepath.Dir(file)), `"`)
	text = relativeFile.ReplaceAll(text, []byte("{file:"+strings.ReplaceAll(dir, "$", "$$")+"/${1}"))
	config, _ := parseObject(text)
	return config
}

// withoutReferences keeps the tools from filling in a variable or a file.
func withoutReferences(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte("{env:"), []byte("{ env:"))
	return bytes.ReplaceAll(text, []byte("{file:"), []byte("{ file:"))
}

// readAgentFiles returns, as a config, what the agents that a folder defines in Markdown may do.
func readAgentFiles(folder string) object {
	var agents object
	for _, name := range filesBelow(folder, "{agent,agents}/*.md") {
		faults := &textfile.Report{} // The tool reports those.
		file, ok := frontmatter.Split(withoutReferences(readAnywhere(filepath.Join(folder, name))), faults)
		if !ok || !file.HasHeader {
			continue
		}
		var agent object
		for _, field := range file.YAML(faults, faults) {
			if slices.Contains([]string{"permission", "steps"}, field.Key) {
				agent.put(field.Key, yamlToJSON(field.Value))
			}
		}
		agents.put(strings.TrimSuffix(filepath.Base(name), ".md"), agent.encode())
	}
	return object{{"agent", agents.encode()}}
}

// yamlToJSON knows maps, counts and words.
func yamlToJSON(n *yamlfile.Node) []byte {
	if n.Kind == yamlfile.Scalar {
		if _, err := yamlfile.ParseCount(n.Text); err == nil && !strings.HasPrefix(n.Text, "0") {
			return []byte(n.Text)
		}
		return []byte(quoted(n.Text))
	}
	var o object
	for _, field := range n.Fields {
		o.put(field.Key, yamlToJSON(field.Value))
	}
	return o.encode()
}

// agentOf returns the config of the named agent, or of the one that the tool uses by default.
func (f family) agentOf(s sources, name string) object {
	name = cmp.Or(name, valueAt[string](s.all, "default_agent"))
	if name != "" {
		return s.all.child("agent", name)
	}
	var agent object
	for _, name := range f.defaultAgent {
		agent.merge(s.all.child("agent", name))
	}
	return agent
}
