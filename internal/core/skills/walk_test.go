package skills

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func file(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}

func plain(description string) *fstest.MapFile {
	return file("---\ndescription: " + description + "\n---\nDo it.\n")
}

func only(t *testing.T, fsys fs.FS, start string) Found {
	t.Helper()
	all := slices.Collect(Walk(Source{FS: fsys, Start: start}))
	if len(all) != 1 {
		t.Fatalf("found %d skills: %v", len(all), all)
	}
	return all[0]
}

func TestHeaders(t *testing.T) {
	const folder, single = "pdf/SKILL.md", "pdf.md"
	for _, tc := range []struct{ path, header, want, warning string }{
		{folder, "name: pdf\ndescription: Fill forms.\nlicense: MIT\nother: {a: b}", "pdf|Fill forms.|", ""},
		{"pdf/skill.md", "description: Fill forms.", "pdf|Fill forms.|", ""},
		{folder, "description: >\n  Fill: forms\n  # fast", "pdf|Fill: forms # fast|", ""},
		{folder, "description: 'It''s #1' # a comment", "pdf|It's #1|", ""},
		{folder, "description: For C# code", "pdf|For C# code|", ""},
		{folder, "name: pdf # a comment\ndescription: Close issue #12 now", "pdf|Close issue #12 now|", `:3: ` + "`description` has a \" #\""},
		{folder, "description: Use when: a \"form\"\n  is #2\nname: pdf", `pdf|Use when: a "form" is #2|`, ":2:"},
		{folder, "description:\n  Use when: asked", "pdf|Use when: asked|", "a colon"},
		{folder, "description: `gs` helper", "pdf|`gs` helper|", "reserves"},
		{folder, "description: d\nargument-hint: [file] [page]", "pdf|d|", "brackets"},
		{folder, "description: d\nmetadata:\n  tags: a, b\nkeywords: [b, c]", "pdf|d|a,b,c", ""},
		{folder, "name: forms\ndescription: d", "forms|d|", "its folder"},
		{folder, "name: PDF Tools\ndescription: d", "pdf-tools|d|", "so it is called"},
		{folder, "name: ../../up\ndescription: d", "up|d|", "so it is called"},
		{single, "description: {braces}: and #1\ncapability_tags: [a, b]\nrequired_capabilities: c", "pdf|{braces}: and #1|a,b,c", ""},
		{folder, "name: pdf\ndescription: Use # for titles", "pdf|Use # for titles|", ":3:"},
		{single, "name: pdf\ndescription: Use # for titles", "pdf|Use # for titles|", ":3:"},
		{folder, "tags: a # see: b\ndescription: d\n  # old\n#older", "pdf|d|a", ""},
		{"cafe\u0301/SKILL.md", "name: café\ndescription: d", "café|d|", ""},
		{single, "name: forms\ndescription: >\n  Two\n  lines", "forms|Two lines|", ""},
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			text := "\ufeff" + strings.ReplaceAll("---\n"+tc.header+"\n---\n\nUse {x}.\n---\n", "\n", ending)
			found := only(t, fstest.MapFS{tc.path: file(text)}, ".")
			b := found.Bundle
			if got := b.GetName() + "|" + b.GetDescription() + "|" + strings.Join(b.GetTags(), ","); got != tc.want || b.GetBody() != "Use {x}.\n---\n" {
				t.Fatalf("%q: got %q with the body %q, want %q; faults: %v", tc.header, got, b.GetBody(), tc.want, found.Faults)
			}
			if got := found.Warnings.Error(); !strings.Contains(got, tc.warning) || (got == "") != (tc.warning == "") {
				t.Errorf("%q: the warning is %q, want %q", tc.header, got, tc.warning)
			}
			if kept := b.GetFiles()[0]; kept.GetPath() != MainFile || string(kept.GetContent()) != text {
				t.Errorf("%q: the file became %v", tc.header, kept)
			}
		}
	}
}

func TestABrokenSkillIsNamedAndTheRestLoad(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        ":1: there is no header",
		"# Title\n":                               ":1: there is no header",
		"---\nname: x\n":                          ":1: the header that starts here has no end",
		"---\nname: x\n---\n":                     ":1: the skill has no description",
		"---\nname: x\ndescription:\n---\n":       ":3: the skill has no description",
		"---\nname: x\ndescription: [a]\n---\n":   ":3: `description` must be text",
		"---\nname: x\ndescription: [a\n---\n":    ":3:",
		"---\nname: x\nname: y\n---\n":            ":3: duplicate key",
		"---\nname: '???'\ndescription: d\n---":   `:2: "???" is not a skill's name`,
		"---\ndescription: d\n---\nbad \xff\n":    ":4: this line is not UTF-8",
		"---\nname: a\ndescription: other\n---\n": ": the name a is taken by in/a/SKILL.md",
		"---\ndescription: d\n---\n" + strings.Repeat("x", maxBodyBytes+1): ": the instructions are longer than the limit",
	} {
		all := slices.Collect(Walk(Source{FS: fstest.MapFS{"a/SKILL.md": plain("a"), "b/SKILL.md": file(text), "c/SKILL.md": plain("c")}, Shown: "in", Start: "."}))
		if len(all) != 3 || all[0].Bundle == nil || all[1].Bundle != nil || all[2].Bundle == nil {
			t.Fatalf("%.60q: found %d", text, len(all))
		}
		if got := all[1].Faults.Error(); !strings.HasPrefix(got, "in/b/SKILL.md"+want) {
			t.Errorf("%.60q: the fault is %q, want %q", text, got, want)
		}
	}
}

func TestASkillHoldsOnlyItsOwnFiles(t *testing.T) {
	found := only(t, fstest.MapFS{
		"outside.txt":        file("private"),
		"s/SKILL.md":         plain("d"),
		"s/scripts/run.sh":   {Data: []byte("echo"), Mode: 0o755},
		"s/.git/config":      file("private"),
		"s/.env":             file("private"),
		"s/node_modules/x/y": file("private"),
		"s/alias":            link("scripts/../scripts/run.sh"),
		"s/up":               link("../outside.txt"),
		"s/parent":           link(".."),
		"s/through":          link("parent/outside.txt"),
		"s/absolute":         link("/outside.txt"),
		"s/keys":             link(".env"),
		"s/loop":             link("loop"),
		"s/pipe":             {Mode: fs.ModeNamedPipe},
	}, "s/SKILL.md")
	var got []string
	for _, f := range found.Bundle.GetFiles() {
		got = append(got, fmt.Sprint(f.GetPath(), " ", f.GetExecutable()))
	}
	if want := []string{"SKILL.md false", "alias true", "scripts/run.sh true"}; !slices.Equal(got, want) || len(found.Warnings) != 7 {
		t.Errorf("the files are %q, want %q; warnings:\n%v", got, want, found.Warnings)
	}
	if decoded, err := Decode(found.Data); err != nil || len(decoded.GetFiles()) != len(got) || strings.Contains(string(found.Data), "private") {
		t.Errorf("the blob holds %v: %v", decoded, err)
	}
	linked := only(t, fstest.MapFS{"other.txt": plain("d"), "s/SKILL.md": link("../other.txt")}, "s")
	if !strings.Contains(linked.Faults.Error(), "leads out of the skill") {
		t.Errorf("a linked main file gave %v", linked)
	}
}

func TestLimitsOfAFolder(t *testing.T) {
	many := fstest.MapFS{"s/SKILL.md": plain("d")}
	for i := 1; i < maxFiles; i++ {
		many[fmt.Sprint("s/", i)] = file("")
	}
	if found := only(t, many, "s"); found.Bundle == nil {
		t.Errorf("at the limit: %v", found.Faults)
	}
	many["s/more"] = file("")
	large := fstest.MapFS{"s/SKILL.md": plain("d"), "s/data": {Data: make([]byte, MaxBundleBytes)}}
	for want, fsys := range map[string]fs.FS{"limit of 1000": many, "limit of 16 MiB": large, "found no SKILL.md": fstest.MapFS{"s/README.md": file("Hi")}} {
		if found := only(t, fsys, "s"); found.Bundle != nil || !strings.Contains(found.Faults.Error(), want) {
			t.Errorf("got %q, want %q", found.Faults, want)
		}
	}
}

func names(all []*heddlev1.Skill) string {
	var list []string
	for _, skill := range all {
		list = append(list, skill.GetName())
	}
	return strings.Join(list, " ")
}

func TestAProjectShadowsTheLibrary(t *testing.T) {
	p := ReadProject(fstest.MapFS{
		".agents/skills/deploy/SKILL.md":       plain("Ship our service"),
		".agents/skills/deploy/inner/SKILL.md": plain("Part of deploy"),
		".agents/skills/a/b/c/near/SKILL.md":   plain("Four down"),
		".agents/skills/a/b/c/d/far/SKILL.md":  plain("Five down"),
		".agents/skills/README.md":             file("About these"),
		".claude/skills/deploy/SKILL.md":       plain("Shadowed"),
		".claude/skills/bad/SKILL.md":          file("---\nname: bad\n---\n"),
		".claude/skills/linked":                link("../../vendor/linked"),
		"vendor/linked/SKILL.md":               plain("Shared"),
	})
	if got := names(p.All()); got != "deploy inner linked near" || p.Find("deploy").GetDescription() != "Ship our service" {
		t.Errorf("the project has %v", p.All())
	}
	if len(p.Broken) != 1 || !strings.HasPrefix(p.Broken.Error(), ".claude/skills/bad/SKILL.md:1:") {
		t.Errorf("broken: %v", p.Broken)
	}
	merged := p.Shadow([]*heddlev1.Skill{{Name: "Deploy"}, {Name: "boats"}, {Name: "sails"}}, "ship", 2, false)
	if got := names(merged); got != "deploy boats" {
		t.Errorf("merged: %s", got)
	}
}

func TestCheckRefusesWhatCannotBeWrittenOut(t *testing.T) {
	for _, tc := range []struct {
		name, description, paths string
		ok                       bool
	}{
		{"Résumé_v1.2", "d", "a a.b/c", true},
		{"..", "d", "", false},
		{"a/b", "d", "", false},
		{"-a", "d", "", false},
		{"", "d", "", false},
		{"a", " ", "", false},
		{"a", "two\nlines", "", false},
		{"a", "d", "../x", false},
		{"a", "d", "/x", false},
		{"a", "d", ".git/config", false},
		{"a", "d", "x X", false},
		{"a", "d", "x x/y", false},
	} {
		bundle := &heddlev1.SkillBundle{Name: tc.name, Description: tc.description}
		for path := range strings.FieldsSeq(tc.paths) {
			bundle.Files = append(bundle.Files, &heddlev1.SkillFile{Path: path})
		}
		if err := Check(bundle); (err == nil) != tc.ok {
			t.Errorf("%+v: %v", tc, err)
		}
	}
}

func TestWhereThereAreSkillFoldersOnlyTheyAreSkills(t *testing.T) {
	var got []string
	for found := range Walk(Source{Start: ".", FS: fstest.MapFS{
		"agents/x.agent.md":             file("---\nname: x\ndescription: An agent\n---\n"),
		".github/ISSUE_TEMPLATE/bug.md": file("---\nname: Bug\nabout: Report one\n---\n"),
		"skills/x/SKILL.md":             file("---\ndescription: Large\n---\n" + strings.Repeat("Do it.\n", 42_000)),
		"skills/x/parts/inner/SKILL.md": plain("Nested"),
		"skills/x/template/SKILL.md":    file("# Fill this in"),
		"skills/beside.md":              plain("Loose"),
	}}) {
		got = append(got, fmt.Sprint(found.File, " ", found.Bundle.GetDescription(), " ", len(found.Faults), len(found.Warnings)))
	}
	want := []string{"skills/x/SKILL.md Large 0 0", "skills/x/parts/inner/SKILL.md Nested 0 0", "skills/beside.md  0 1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
