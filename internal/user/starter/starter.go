// Package starter owns the first plan of a project: it tells what the project is built with, and
// writes the set-up and the test gate that go with that.
package starter

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"
	"text/template"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/project"
)

var (
	//go:embed plain.yaml
	plainPlan []byte
	//go:embed project.tmpl
	projectPlan string
)

// Starter is a plan to begin with.
type Starter struct {
	Text []byte
	// Languages are those that were recognised. With none, the plan only shows how tasks work.
	Languages []string
}

// For returns the starter for a plan that is to lie in a folder. The project is that folder, or
// else the repository around it.
func For(folder string) (Starter, error) {
	root, tracked := project.Root(folder)
	found := recognise(os.DirFS(folder))
	ownFolder := tracked && len(found.Stacks) > 0 && !isSameFolder(root, folder)
	if tracked && len(found.Stacks) == 0 {
		found = recognise(os.DirFS(root))
	}
	if len(found.Stacks) == 0 {
		return Starter{Text: plainPlan}, nil
	}
	found.OwnFolder = ownFolder
	return found.starter()
}

func isSameFolder(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// findings fill the template.
type findings struct {
	Stacks []stack
	// OwnFolder says that the project is the plan's folder, inside a larger repository.
	OwnFolder bool
	// Shared are files that nearly every task would change.
	Shared []sharedFile
}

type sharedFile struct{ Path, Rule string }

func recognise(dir fs.FS) (found findings) {
	files := projectFiles{dir}
	var shared []string
	for _, look := range []func(projectFiles) (stack, bool){goStack, nodeStack, pythonStack, rustStack} {
		if s, is := look(files); is {
			found.Stacks = append(found.Stacks, s)
			shared = append(shared, s.shared...)
		}
	}
	for _, path := range append(shared, files.those("CHANGELOG.md", "CHANGES.md", "CHANGELOG.rst")...) {
		found.Shared = append(found.Shared, sharedFile{Path: path, Rule: plan.UsualRule(path)})
	}
	return found
}

func (f findings) starter() (Starter, error) {
	var s Starter
	for _, stack := range f.Stacks {
		s.Languages = append(s.Languages, stack.Language)
	}
	t, err := template.New("").Funcs(template.FuncMap{"quote": quote, "list": list}).Parse(projectPlan)
	if err != nil {
		return s, err
	}
	var text bytes.Buffer
	err = t.Execute(&text, f)
	s.Text = text.Bytes()
	return s, err
}

func (f findings) Setup() []string   { return f.gather(func(s stack) []string { return s.setup }) }
func (f findings) Cache() []string   { return f.gather(func(s stack) []string { return s.cache }) }
func (f findings) Inputs() []string  { return f.gather(func(s stack) []string { return s.inputs }) }
func (f findings) Protect() []string { return f.gather(func(s stack) []string { return s.protect }) }

func (f findings) gather(part func(stack) []string) (all []string) {
	for _, s := range f.Stacks {
		all = slices.Concat(all, part(s))
	}
	return all
}

// GateID tells the gates apart where there are several.
func (f findings) GateID(s stack) string {
	if len(f.Stacks) == 1 {
		return "test"
	}
	return "test-" + strings.ToLower(s.Language)
}

// quote leaves a word bare where YAML would read it back as it is.
func quote(word string) string {
	if !strings.ContainsAny(word, "*?[]{},:#&!|>'\"%@`\\ ") {
		return word
	}
	quoted, _ := json.Marshal(word) // A string always can be.
	return string(quoted)
}

func list(words []string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, quote(word))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
