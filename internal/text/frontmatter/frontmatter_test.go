package frontmatter

import (
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/text/textfile"
)

func TestLooseHeaderAsPeopleSaveIt(t *testing.T) {
	const clean = "---\nmodel: qwen3:8b\ntags: [a, b]\n---\n\nBody {x}\n"
	for name, text := range map[string]string{
		"clean":             clean,
		"CRLF and a BOM":    "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines first": "\n\n" + clean,
		"trailing spaces":   "--- \nmodel: qwen3:8b \ntags: a, b, \n---\t\nBody {x}\n",
		"quotes and case":   "---\n# note\nModel: \"qwen3:8b\"\ntags: \"a\", 'b'\n---\nBody {x}\n",
		"no space":          "---\nmodel:qwen3:8b\ntags:[a, b]\n---\nBody {x}\n",
		"stray indentation": "---\n  id: a\n\t\t\tmodel: qwen3:8b\n tags: a, b\n---\nBody {x}\n",
		"a nested key":      "---\nmodel: qwen3:8b\nspare:\n  model: other\ntags: a, b\n---\nBody {x}\n",
		"not YAML":          "---\nname: *The* {first}: \"one\nmodel: qwen3:8b\nnote: [a] [b]\ntags: a, b\n---\nBody {x}\n",
		"a block list":      "---\nmodel: qwen3:8b\ntags:\n  - a\n  - b\n---\nBody {x}\n",
	} {
		report := &textfile.Report{}
		file, _ := Split([]byte(text), report)
		fields := file.Loose(report, report)
		tags, err := fields.List("tags")
		if report.Err() != nil || err != nil || fields.Get("model").Value.Text != "qwen3:8b" || !slices.Equal(tags, []string{"a", "b"}) || file.Body != "Body {x}\n" {
			t.Errorf("%s: got %v and %q, with %v", name, fields, file.Body, report.Err())
		}
	}
}

func TestABodyMayOpenWithARule(t *testing.T) {
	const body = "---\nNote: read this.\nIt is text.\n---\n"
	if file, ok := Split([]byte("---\nid: a\n---\n"+body), &textfile.Report{}); !ok || file.Body != body {
		t.Errorf("got %+v", file)
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n---\nmodel: a\n":              "f.md:2: the header that starts here has no end",
		"---\nmodel: a\nmodel: b\n---\n": `f.md:3: duplicate key "model", first on line 2`,
		"---\nid: a\nmodel a\n---\n":     `f.md:3: "model a" is not a "key: value" line`,
		"---\ntags: a\n  - b\n---\n":     `f.md:3: "- b" is not a "key: value" line`,
		"---\nid: caf\xe9\n---\n":        "f.md:2: this line is not UTF-8",
	} {
		report := &textfile.Report{File: "f.md"}
		file, _ := Split([]byte(text), report)
		file.Loose(report, report)
		if err := report.Err(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
