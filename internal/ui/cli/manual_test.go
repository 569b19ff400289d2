package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"

	"github.com/heddle-run/heddle/internal/user/submit"
)

var writeReference = flag.Bool("write-reference", false, "rewrite docs/reference/commands.md")

const (
	top           = "../../../"
	referenceFile = top + "docs/reference/commands.md"
)

// commandsBelow returns the commands below parent, each followed by its own.
func commandsBelow(parent *cobra.Command) (all []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.Hidden {
			all = append(append(all, cmd), commandsBelow(cmd)...)
		}
	}
	return all
}

func reference(root *cobra.Command) string {
	var index, body strings.Builder
	group := "none yet"
	for _, cmd := range commandsBelow(root) {
		name := strings.TrimPrefix(cmd.CommandPath(), "heddle ")
		if cmd.Parent() == root && cmd.GroupID != group {
			group = cmd.GroupID
			title := cmp.Or(strings.TrimSuffix(group, ":"), "Set up a terminal")
			fmt.Fprintf(&index, "\n- **%s:**", title)
			fmt.Fprintf(&body, "\n## %s\n", title)
		}
		if cmd.Parent() == root {
			fmt.Fprintf(&index, " [`%s`](#%[1]s)", name)
		}
		fmt.Fprintf(&body, "\n### %s\n\n`%s`\n\n%s\n",
			name, strings.TrimSuffix(cmd.UseLine(), " [flags]"), cmp.Or(cmd.Long, cmd.Short+"."))
		if flags := cmd.NonInheritedFlags().FlagUsages(); flags != "" {
			fmt.Fprintf(&body, "\n```text\n%s```\n", flags)
		}
		fmt.Fprintf(&body, "\n```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n"))
	}
	return "<!-- Written by `make generate` from the commands' own help. -->\n# Commands\n\n" +
		"[The command line](cli.md) has what they share: arguments, exit statuses and JSON.\n" + index.String() + "\n" +
		body.String()
}

func TestTheReferenceIsCurrent(t *testing.T) {
	want := reference(new(app).root())
	if *writeReference {
		write(t, referenceFile, want)
	}
	got, err := os.ReadFile(referenceFile)
	if string(got) != want {
		t.Errorf("docs/reference/commands.md is stale (%v); run make generate", err)
	}
}

// manual returns the pages and the example plans, by their file names.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{
		"README.md", "docs/*.md", "docs/*/*.md", "examples/*.md", "examples/*/*.yaml", "internal/user/starter/plain.yaml",
	} {
		files, _ := filepath.Glob(top + pattern)
		if len(files) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			pages[file] = string(text)
		}
	}
	return pages
}

var (
	fenced = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	// In a plan's comments, a command is indented, and a remark follows it after several spaces.
	inComment = regexp.MustCompile(`(?m)^#   +(.*heddle .*?)(?:  .*)?$`)
	inProse   = regexp.MustCompile("`(heddle [^`]+)`")
	// In a console block, a command follows a prompt, which may name a host. Other lines are output.
	afterPrompt = regexp.MustCompile(`(?m)^[\w-]*\$ ((?:.*\\\n)*.*)`)
)

// invocations returns the arguments of each heddle command in a script. An
// expansion counts as the word "a=b".
func invocations(script string) (all [][]string, err error) {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	for node := range syntax.Preorder(parsed) {
		if call, ok := node.(*syntax.CallExpr); ok {
			var words []string
			for _, word := range call.Args {
				words = append(words, cmp.Or(word.Lit(), "a=b"))
			}
			if at := slices.Index(words, "heddle"); at == 0 || at > 0 && words[0] == "sudo" {
				all = append(all, words[at+1:])
			} else if at := slices.Index(words, "--"); at > 0 && slices.Index(words[at:], "heddle") == 1 {
				all = append(all, words[at+2:])
			}
		}
	}
	return all, nil
}

// accepts parses a command line as the program would, and runs nothing.
func accepts(args []string) error {
	cmd, rest, err := new(app).root().Find(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err != nil {
		return err
	}
	return cmp.Or(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags())
}

// names is accepts for a mention in a sentence, which may leave arguments out.
func names(words []string) error {
	cmd, rest, err := new(app).root().Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	known := []string{"--"}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, "--"+f.Name, "-"+f.Shorthand) })
	for _, word := range rest {
		if strings.HasPrefix(word, "-") && !slices.Contains(known, word) {
			return fmt.Errorf("unknown flag %s", word)
		}
	}
	return nil
}

func TestEveryCommandInTheManualIsAccepted(t *testing.T) {
	if accepts([]string{"run", "--slots", "many"}) == nil || accepts([]string{"status"}) == nil ||
		names([]string{"run", "--aply"}) == nil {
		t.Fatal("a wrong command line is accepted")
	}
	shown := map[string]bool{}
	for file, text := range manual(t) {
		var scripts []string
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			switch block[1] {
			case "sh":
				scripts = append(scripts, block[2])
			case "console":
				for _, typed := range afterPrompt.FindAllStringSubmatch(block[2], -1) {
					scripts = append(scripts, typed[1])
				}
			}
		}
		for _, line := range inComment.FindAllStringSubmatch(text, -1) {
			scripts = append(scripts, line[1])
		}
		for _, script := range scripts {
			all, err := invocations(script)
			if err != nil {
				t.Errorf("%s: %v in %s", file, err, script)
			}
			for _, args := range all {
				if err := accepts(args); err != nil {
					t.Errorf("%s: heddle %s: %v", file, strings.Join(args, " "), err)
				} else if cmd, _, _ := new(app).root().Find(args); file == referenceFile {
					for ; cmd != nil; cmd = cmd.Parent() {
						shown[cmd.CommandPath()] = true
					}
				}
			}
		}
		for _, mention := range inProse.FindAllStringSubmatch(text, -1) {
			if err := names(strings.Fields(mention[1])[1:]); err != nil {
				t.Errorf("%s: %s: %v", file, mention[1], err)
			}
		}
	}
	for _, cmd := range commandsBelow(new(app).root()) {
		if !shown[cmd.CommandPath()] {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}

func TestEveryPlanAndProfileInTheManualPassesPreflight(t *testing.T) {
	pages := manual(t)
	sandbox(t)
	checked := 0
	for file, text := range pages {
		documents := []string{text}
		if strings.HasSuffix(file, ".md") {
			documents = nil
			for _, block := range fenced.FindAllStringSubmatch(text, -1) {
				if block[1] == "yaml" && !strings.HasPrefix(block[2], "# yaml-language-server") {
					documents = append(documents, block[2])
				}
			}
		}
		for _, document := range documents {
			if !strings.Contains("\n"+document, "\ntasks:") {
				write(t, "profile.yaml", document)
				document = "profile: profile.yaml\ntasks: [{id: a, role: ops, prompt: Fix the build.}]"
			}
			source := submit.Source{File: "plan.yaml", Data: []byte(document)}
			if strings.Contains(document, "{{vars.issue}}") {
				source.Vars = map[string]string{"issue": "The cart is slow."}
			}
			p, err := submit.Compile(source, false)
			checked++
			if err != nil || len(p.GetWarnings()) > 0 {
				t.Errorf("%s: %v %q", file, err, p.GetWarnings())
			}
		}
	}
	if checked < 10 {
		t.Errorf("found only %d", checked)
	}
}
