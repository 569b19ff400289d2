package adapter

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/frontmatter"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// sources are the config files that a tool would load for a launch by hand.
type sources struct {
	// all is what they come to, together with the user's inline config.
	all object
	// user is what the user's own come to, and submitted the project's as its submitter has them.
	user, submitted object
	// project is what the project's files alone come to.
	project object
	// instructions are those of every file, which add up.
	instructions []string
	// plugins are the project's files and folders that name or hold a plugin.
	plugins []string
}

func (f family) readSources(r Request, inline object) sources {
	s := sources{user: f.userConfig(r, inline)}
	add := func(config object) {
		s.all.merge(config)
		s.instructions = append(s.instructions, valueAt[[]string](config, "instructions")...)
	}
	addOfProject := func(dir string) {
		for _, name := range f.configNames {
			file := filepath.Join(dir, name)
			config := f.readProjectConfig(r, file)
			add(config)
			s.project.merge(config)
			if len(valueAt[[]any](config, "plugin"))+len(valueAt[[]any](config, "plugins")) > 0 {
				s.plugins = append(s.plugins, file)
			}
		}
	}

	for _, file := range f.userConfigFiles(r) {
		add(readConfig(file))
	}
	for _, folder := range append([]string{"."}, f.configFolders...) {
		for _, name := range f.configNames {
			s.submitted.merge(r.submittersConfig(filepath.Join(folder, name)))
		}
	}
	var agents object
	for _, folder := range f.userFolders(r.value) {
		agents.merge(readAgentFiles(folder, readAnywhere))
	}
	project := r.projectFolders()
	for _, dir := range project {
		addOfProject(dir)
	}
	for _, dir := range project {
		for _, name := range f.configFolders {
			folder := filepath.Join(dir, name)
			agents.merge(readAgentFiles(folder, r.readProject))
			addOfProject(folder)
			for _, plugins := range []string{"plugin", "plugins"} {
				if len(filesBelow(filepath.Join(folder, plugins), "*.{ts,js}")) > 0 {
					s.plugins = append(s.plugins, filepath.Join(folder, plugins))
				}
			}
		}
	}
	add(inline)
	s.all.merge(agents)
	return s
}

// userFolders hold the user's own config.
func (f family) userFolders(getenv func(string) string) []string {
	folders := []string{
		f.folder(getenv, "XDG_CONFIG_HOME", ".config"),
		filepath.Join(getenv("HOME"), "."+f.name),
		getenv(f.prefix + "CONFIG_DIR"),
	}
	return slices.DeleteFunc(folders, func(dir string) bool { return !filepath.IsAbs(dir) })
}

func (f family) userConfigNames() []string { return append([]string{"config.json"}, f.configNames...) }

// userConfigFiles are in the order in which they override each other.
func (f family) userConfigFiles(r Request) []string {
	var files []string
	for _, dir := range f.userFolders(r.value) {
		files = append(files, inFolder(dir, f.userConfigNames()...)...)
	}
	if file := r.value(f.prefix + "CONFIG"); file != "" {
		files = append(files, file)
	}
	return files
}

// userConfig is what the user's own files and inline config come to.
func (f family) userConfig(r Request, inline object) object {
	var config object
	for _, file := range f.userConfigFiles(r) {
		config.merge(readConfig(file))
	}
	config.merge(inline)
	return config
}

var relativeFile = lazy.Regexp(`\{file:([^/~}])`)

// readProjectConfig returns a config that means the same wherever it is put.
func (f family) readProjectConfig(r Request, file string) object {
	text := r.readProject(file)
	if config, err := parseObject(text); err == nil && f.distrustsProject {
		text = withoutReferences(config.plain())
	}
	dir := strings.Trim(quoted(r.inside(filepath.Dir(file))), `"`)
	text = relativeFile().ReplaceAll(text, []byte("{file:"+strings.ReplaceAll(dir, "$", "$$")+"/${1}"))
	config, _ := parseObject(text)
	return config
}

// withoutReferences keeps the tools from filling in a variable or a file.
func withoutReferences(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte("{env:"), []byte("{ env:"))
	return bytes.ReplaceAll(text, []byte("{file:"), []byte("{ file:"))
}

// readAgentFiles returns, as a config, what the agents that a folder defines in Markdown may do.
func readAgentFiles(folder string, read func(path string) []byte) object {
	var agents object
	for _, name := range filesBelow(folder, "{agent,agents}/*.md") {
		faults := &textfile.Report{} // The tool reports those.
		file, ok := frontmatter.Split(withoutReferences(read(filepath.Join(folder, name))), faults)
		if !ok || !file.HasHeader {
			continue
		}
		var agent object
		for _, field := range file.YAML(faults, faults) {
			if slices.Contains([]string{"permission", "steps", "model"}, field.Key) {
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
