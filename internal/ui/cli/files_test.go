package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/user/submit"
)

// savings are what editors and shells do to any file. None moves a line.
var savings = map[string]func(string) string{
	"as it is":        func(text string) string { return text },
	"CRLF":            func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
	"CR":              func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"byte-order mark": func(text string) string { return "\ufeff" + text },
	"UTF-16LE": func(text string) string {
		return utf16(unicode.LittleEndian, strings.ReplaceAll(text, "\n", "\r\n"))
	},
	"UTF-16BE":         func(text string) string { return utf16(unicode.BigEndian, text) },
	"trailing spaces":  func(text string) string { return strings.ReplaceAll(text, "\n", " \t\n") },
	"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
	"blank lines last": func(text string) string { return text + "\n  \n" },
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text) // UTF-8 always encodes.
	return encoded
}

// edit is pairs of old and new text. Each old text is replaced once.
type edit []string

// spellings are other ways to type the same file. A file with structure has them all.
type spellings struct{ comments, anchors, leadingLine, quotedNumbers, emptySections, letterCase edit }

// ambiguity is an edit, with the line and the cause that its message must name.
type ambiguity struct {
	edit  edit
	line  int
	cause string
}

type ambiguities struct{ tab, duplicate, duplicateInAnotherCase, secondDocument, wrongType ambiguity }

type kindOfFile struct {
	name, clean string
	read        func(t *testing.T, name string) (string, error)
	// holds is part of what the clean file reads as.
	holds     []string
	same      *spellings
	ambiguous *ambiguities
}

const scripts = "Café Привет 日本語 हिन्दी 🙂"

var kindsOfFile = []kindOfFile{{
	name: "plan.yaml", read: readAsPlan,
	clean: `objective: ` + scripts + `
max_parallel: 4
workspace: {mode: snapshot}
routing: hybrid
tasks:
  - id: résumé
    tool: opencode
    prompt: Write it.
    complexity: deep
    timeout: 90
  - id: review
    needs: [résumé]
    role: reviewer
    gate: true
    prompt: Judge it.
    timeout: 90
`,
	holds: []string{scripts, "max_parallel: 4", `role: "reviewer"`, "gate: true", "TIER_DEEP", "seconds: 90"},
	same: &spellings{
		comments: edit{
			"objective", "# Nightly\nobjective", "Write it.", "Write it. # soon", "  - id: review",
			"# last\n  - id: review  #2",
		},
		anchors: edit{
			"tasks:", "x-slow: &slow {timeout: 90, Prompt: None.}\ntasks:", "timeout: 90\n", "<<: *slow\n",
			"id: résumé", "id: &first résumé", "[résumé]", "[*first]",
		},
		leadingLine:   edit{"objective", "%YAML 1.1\n---\nobjective"},
		quotedNumbers: edit{"4", `"4"`, "90", "'90'"},
		emptySections: edit{
			"tasks:", "vars:\ndefaults: {}\nbudget: ~\nprofile: {}\ntasks:", "    gate",
			"    env:\n    after: []\n    gate",
		},
		letterCase: edit{"tasks", "Tasks", "mode: snapshot", "Mode: Snapshot", "hybrid", "HYBRID", "opencode",
			"OpenCode", "deep", "Deep",
			"role: reviewer", "ROLE: Reviewer", "true", "True"},
	},
	ambiguous: &ambiguities{
		tab: ambiguity{edit{"    tool", "\ttool"}, 7, "tab"},
		duplicate: ambiguity{
			edit{"routing", "max_parallel: 2\nrouting"}, 4, `duplicate key "max_parallel", first on line 2`,
		},
		duplicateInAnotherCase: ambiguity{
			edit{"gate: true", "gate: true\n    Gate: false"}, 15, `duplicate key "Gate", first on line 14`,
		},
		secondDocument: ambiguity{edit{"tasks:", "---\ntasks:"}, 5, "second document"},
		wrongType:      ambiguity{edit{"Write it.", "[Write it.]"}, 8, "must be text, but is a list"},
	},
}, {
	name: "plan.json", read: readAsPlan,
	clean: `{
  "objective": "` + scripts + `",
  "max_parallel": 4,
  "tasks": [
    {"id": 1.10, "run": "make", "gate": true, "timeout": 90},
    {"id": "b", "role": "ops", "prompt": "Do it.", "timeout": 90}
  ]
}
`,
	holds: []string{scripts, "max_parallel: 4", `id: "1.10"`, "gate: true", "seconds: 90"},
	same: &spellings{
		comments:      edit{"{\n", "# Nightly\n{\n", "4,", "4, # enough"},
		anchors:       edit{"90},", "&slow 90},", "90}\n", "*slow}\n"},
		leadingLine:   edit{"{\n", "{\n\t\"$schema\": \"plan.schema.json\",\n"},
		quotedNumbers: edit{"4", `"4"`, "1.10", `"1.10"`, "true", `"true"`},
		emptySections: edit{`"tasks"`, `"vars": {}, "defaults": null, "workspace": {}, "tasks"`},
		letterCase:    edit{"tasks", "Tasks", `"id"`, `"ID"`, "true", "True", "ops", "Ops"},
	},
	ambiguous: &ambiguities{
		tab:                    ambiguity{edit{`"max_parallel"`, "\"max\tparallel\""}, 3, `did you mean "max_parallel"`},
		duplicate:              ambiguity{edit{`"run"`, `"id": "a", "run"`}, 5, `duplicate key "id"`},
		duplicateInAnotherCase: ambiguity{edit{`"run"`, `"ID": "a", "run"`}, 5, `duplicate key "ID"`},
		secondDocument:         ambiguity{edit{"]\n}\n", "]\n}\n{}\n"}, 9, "second document"},
		wrongType:              ambiguity{edit{"4", "[4]"}, 3, "single value"},
	},
}, {
	name: "profile.yaml", read: readAsProfile,
	clean: `name: ` + scripts + `
tier: deep
tiers: {fast: a/quick}
roles:
  ops:
    model: a/m
    tool: {name: kilo}
    capabilities: {can_mutate_run_state: false}
  scribe:
    model: a/m
    tool: {name: kilo}
limits:
  timeout: 600
  on_model_failure: skip
`,
	holds: []string{
		scripts, "TIER_DEEP", "a/quick", `tool: "kilo"`, "read_only: true", "seconds: 600", "allow_failure: true",
	},
	same: &spellings{
		comments: edit{"name:", "# Ours\nname:", "a/m", "a/m # cheap", "roles:", "roles: # who"},
		anchors: edit{
			"roles:", "x-kilo: &kilo {model: a/m, tool: kilo}\nroles:",
			"scribe:\n    model: a/m\n    tool: {name: kilo}", "scribe:\n    <<: *kilo",
		},
		leadingLine:   edit{"name:", "---\nname:"},
		quotedNumbers: edit{"600", `"600.0"`},
		emptySections: edit{"roles:", "metadata:\naliases: {}\nroles:\n  observer:\n  worker: {tool: {}}"},
		letterCase: edit{"tier: deep", "Tier: DEEP", "fast", "Fast", "roles", "Roles", "ops", "Ops", "scribe", "SCRIBE",
			"name: kilo", "Name: Kilo",
			"capabilities: {can_mutate_run_state: false", "Capabilities: {CAN_MUTATE_RUN_STATE: False", "limits",
			"LIMITS", "skip", "Skip"},
	},
	ambiguous: &ambiguities{
		tab:                    ambiguity{edit{"  timeout", "\ttimeout"}, 13, "tab"},
		duplicate:              ambiguity{edit{"scribe", "ops"}, 9, `duplicate key "ops", first on line 5`},
		duplicateInAnotherCase: ambiguity{edit{"scribe", "Ops"}, 9, `duplicate key "Ops", first on line 5`},
		secondDocument:         ambiguity{edit{"limits:", "---\nlimits:"}, 12, "second document"},
		wrongType:              ambiguity{edit{"{fast: a/quick}", "quick"}, 3, "must be a map"},
	},
}, {
	name: "entry.md", read: readAsRosterEntry,
	clean: `---
id: हिन्दी-é
name: The Coder: first class
tier: producer
model: qwen3:8b
model_tier: tool-using
capability_tags: fast, vision
capacity_cap: 2
---
` + scripts + "\n",
	holds: []string{scripts, `name: "हिन्दी-é"`, `model: "qwen3:8b"`, "TOOL_USING", `strengths: "vision"`, "cap: 2"},
	same: &spellings{
		comments: edit{
			"id:", "# Ours\nid:", "qwen3:8b", "qwen3:8b # local: free", "vision", "vision  #new", "cap: 2",
			"cap: 2 # was 4\n  # for now",
		},
		anchors: edit{
			"model: qwen3:8b", "base: &base\n  model: &m qwen3:8b\n  capacity_cap: 9\n<<: *base\ndefault_model: *m",
		},
		leadingLine:   edit{"---", "\n---"},
		quotedNumbers: edit{"cap: 2", `cap: "2"`, "fast, vision", `["fast", 'vision']`},
		emptySections: edit{"tier: producer", "tier:\nskills: []\ncost_class: null"},
		letterCase: edit{
			"producer", "Producer", "model:", "Model:", "model_tier: tool-using", "MODEL_TIER: Tool_Using", "vision",
			"Vision",
		},
	},
	ambiguous: &ambiguities{
		tab: ambiguity{edit{" fast, vision", "\n\t- fast"}, 8, "tab"},
		duplicate: ambiguity{
			edit{"tier: producer", "model: other"}, 5, `duplicate key "model", first on line 4`,
		},
		duplicateInAnotherCase: ambiguity{edit{"tier: producer", "ID: other"}, 4, `duplicate key "ID", first on line 2`},
		secondDocument: ambiguity{
			edit{"cap: 2\n---\n", "cap: 2\n---\n---\nmodel: other\n---\n"}, 10, "second header",
		},
		wrongType: ambiguity{edit{"qwen3:8b", "[a, b]"}, 5, "must be text, but is a list"},
	},
}, skillFile("SKILL.md"), skillFile("single.md"), {
	name: "token", clean: "heddle1_AbC-123\n", holds: []string{"heddle1_AbC-123"},
	read: func(_ *testing.T, name string) (string, error) { return readToken(name) },
}, {
	name: "key-on-stdin", clean: "sk-AbC-123\n", holds: []string{"sk-AbC-123"}, read: readAsKey,
}, {
	name: "SAVED_KEY", clean: "sk-AbC-123\n", holds: []string{"sk-AbC-123"},
	read: func(_ *testing.T, name string) (string, error) { return keys.Dir(".").Lookup(name) },
}, {
	name: "answer.md", clean: scripts + "\nVERDICT: pass\n", holds: []string{scripts + "\nVERDICT: pass"},
	read: func(_ *testing.T, name string) (string, error) {
		answer, err := readAnswer(name)
		return visible(answer), err
	},
}}

func skillFile(name string) kindOfFile {
	return kindOfFile{
		name: name, read: readAsSkill,
		clean: `---
name: résumé
description: ` + scripts + `.
tags: [cv, 2024]
metadata:
  keywords: jobs
---
Write ` + scripts + "\n",
		holds: []string{"résumé|" + scripts + ".|[jobs cv 2024]|Write " + scripts},
		same: &spellings{
			comments: edit{
				"name: résumé", "# Ours\nname: résumé # short", "🙂.", "🙂. # see: below\n  # more", "jobs", "jobs # all",
			},
			anchors: edit{
				"name: résumé", "base: &base {name: résumé, tags: old}\n<<: *base", "metadata:\n  keywords: jobs",
				"word: &w jobs\nmetadata: {keywords: *w}",
			},
			leadingLine:   edit{"---", "\n---"},
			quotedNumbers: edit{"2024", `"2024"`},
			emptySections: edit{"tags", "license:\nkeywords: []\ntags"},
			letterCase: edit{
				"name", "Name", "description", "DESCRIPTION", "tags", "Tags", "metadata:\n  keywords",
				"Metadata:\n  Keywords",
			},
		},
		ambiguous: &ambiguities{
			tab:                    ambiguity{edit{"  keywords", "\tkeywords"}, 6, "tab"},
			duplicate:              ambiguity{edit{"tags", "name"}, 4, `duplicate key "name", first on line 2`},
			duplicateInAnotherCase: ambiguity{edit{"tags", "Name"}, 4, `duplicate key "Name", first on line 2`},
			secondDocument: ambiguity{
				edit{"jobs\n---\n", "jobs\n---\n---\nname: other\n---\n"}, 8, "second header",
			},
			wrongType: ambiguity{edit{"résumé", "[a, b]"}, 2, "must be text"},
		},
	}
}

// visible drops the space at the ends of lines, which free text keeps.
func visible(text string) string {
	var lines []string
	for line := range strings.Lines(strings.TrimSpace(text)) {
		lines = append(lines, strings.TrimRight(line, " \t\n"))
	}
	return strings.Join(lines, "\n")
}

func compiled(source submit.Source) (string, error) {
	p, err := submit.Compile(source, false)
	return strings.Join(strings.Fields(prototext.Format(p)), " "), err
}

func readAsPlan(_ *testing.T, name string) (string, error) {
	return compiled(submit.Source{File: name})
}

func readAsProfile(_ *testing.T, name string) (string, error) {
	return compiled(submit.Source{
		File:    "plan",
		Data:    []byte("tasks: [{id: a, role: ops, prompt: Do.}, {id: b, role: scribe, prompt: Do.}]"),
		Profile: name,
	})
}

func readAsRosterEntry(_ *testing.T, name string) (string, error) {
	p, err := readOldEntry(roster.Import{Providers: roster.WellKnown(func(string) string { return "" })}, name)
	return strings.Join(strings.Fields(prototext.Format(p)), " "), err
}

func readAsSkill(_ *testing.T, name string) (string, error) {
	found := slices.Collect(skills.Walk(skills.Source{FS: os.DirFS("."), Shown: "résumé", Start: name}))[0]
	if b := found.Bundle; b != nil {
		return fmt.Sprint(b.GetName(), "|", b.GetDescription(), "|", b.GetTags(), "|", b.GetBody(), found.Warnings), nil
	}
	return "", found.Faults
}

func readAsKey(t *testing.T, name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = file
	status, _, stderr := heddle(t, "producer", "key", "ACME_KEY")
	if status != 0 {
		return "", errors.New(strings.ReplaceAll(stderr, "stdin:", name+":"))
	}
	saved, err := os.ReadFile(os.Getenv("HEDDLE_HOME") + "/keys/ACME_KEY")
	return string(saved), err
}

func (e edit) apply(t *testing.T, text string) string {
	for pair := range slices.Chunk(e, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("there is no %q to replace in:\n%s", pair[0], text)
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, kind := range kindsOfFile {
		t.Run(kind.name, func(t *testing.T) {
			sandbox(t)
			read := func(text string) (string, error) {
				write(t, kind.name, text)
				return kind.read(t, kind.name)
			}
			want, err := read(kind.clean)
			for _, part := range kind.holds {
				if err != nil || !strings.Contains(want, part) {
					t.Fatalf("the clean file lacks %q: %s, %v", part, want, err)
				}
			}
			edits := []edit{nil}
			faults := []ambiguity(nil)
			if s, a := kind.same, kind.ambiguous; s != nil {
				edits = append(edits, s.comments, s.anchors, s.leadingLine, s.quotedNumbers, s.emptySections, s.letterCase)
				faults = append(faults, a.tab, a.duplicate, a.duplicateInAnotherCase, a.secondDocument, a.wrongType)
			}
			refused := func(what, text string, line int, cause string) {
				_, err := read(text)
				if got := fmt.Sprint(err); !strings.Contains(got, fmt.Sprintf("%s:%d: ", kind.name, line)) ||
					!strings.Contains(got, cause) {
					t.Errorf("%s: got %v, want line %d and %q", what, err, line, cause)
				}
			}
			for _, saving := range slices.Sorted(maps.Keys(savings)) {
				for _, e := range edits {
					if got, err := read(savings[saving](e.apply(t, kind.clean))); got != want || err != nil {
						t.Errorf("%s, %q: %v\ngot  %s\nwant %s", saving, e, err, got, want)
					}
				}
				for _, a := range faults {
					refused(fmt.Sprintf("%s, %q", saving, a.edit), savings[saving](a.edit.apply(t, kind.clean)), a.line,
						a.cause)
				}
			}
			// Without a byte-order mark, an encoding could only be guessed.
			refused("Windows-1252", "\n\xe9"+kind.clean, 2, "save the file as UTF-8")
			refused("UTF-16 without its mark", utf16(unicode.LittleEndian, "ab")[2:], 1, "UTF-16")
		})
	}
}

func TestAKeyWithItsWrappingIsRefused(t *testing.T) {
	sandbox(t)
	for _, text := range []string{
		`"sk-AbC-123"`, "ACME_KEY=sk-AbC-123", "export ACME_KEY=sk-AbC-123", "# ours\nsk-AbC-123",
	} {
		write(t, "key", text)
		_, err := readAsKey(t, "key")
		if err == nil || !strings.Contains(err.Error(), "give the key alone") || strings.Contains(err.Error(), "AbC") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
