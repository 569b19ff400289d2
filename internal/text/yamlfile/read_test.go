package yamlfile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/heddle-run/heddle/internal/text/textfile"
)

func show(n *Node) string {
	var parts []string
	for _, item := range n.Items {
		parts = append(parts, show(item))
	}
	for _, f := range n.Fields {
		parts = append(parts, f.Key+"="+show(f.Value))
	}
	if n.Kind == List || n.Kind == Map {
		return fmt.Sprint(parts)
	}
	return n.Text
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	const plain = "a: 1.10\nb:\n  - true\n  - /🙂\nc:\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":   plain,
		"CRLF":    strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":     "\ufeff" + plain,
		"UTF-16":  utf16,
		"markers": "# comment\n---\n" + plain + "---\n",
		"merged":  "a: &one 1.10\n<<: [{a: 2, b: ['true', /🙂]}, {b: *one, c: ~}]\n",
		"JSON":    "\ufeff{\n\t\"a\":1.10,\n\t\"b\": [true, \"\\/\\ud83d\\ude42\"],\n\t\"c\": null\n}",
		"loose":   "{\n\t\"a\": 1.10,\n\t\"b\": [true, \"/🙂\",],\n\t\"c\": null,\n}",
	} {
		var report textfile.Report
		root := Read([]byte(text), &report)
		if err := report.Err(); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := show(root); got != "[a=1.10 b=[true /🙂] c=]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAmbiguousFilesNameLineAndCause(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, tc := range []struct{ text, line, cause string }{
		{"a:\n\tb: 1\n", "f:2:", "tab"},
		{"a: 1\nb: 2\na: 3\n", "f:3:", `duplicate key "a", first on line 1`},
		{"{\n\"a\": 1,\n\"a\": 2}", "f:3:", "duplicate key"},
		{"a: 1\n---\nb: 2\n", "f:2:", "second document"},
		{"a: 1\nb: {{item}}\n", "f:2:", "in quotes"},
		{"a: 1\nb: {{item}}/x\n", "f:2:", "in quotes"},
		{"a: 1\nb: [docs/{{item}}.md]\n", "f:2:", "in quotes"},
		{"a: 1\nb: echo x: y\n", "f:2:", "in quotes"},
		{"a: 1\nb: [**/x.go]\n", "f:2:", "in quotes"},
		{"a: 1\nb: ! grep x\n", "f:2:", "in quotes"},
		{"a: 1\nb: !grep x\n", "f:2:", "in quotes"},
		{"a: \"open\nb: 1\nc: 2\n", "f:1:", "starts here"},
		{"a: 1\nb: caf\xe9\n", "f:2:", "UTF-8"},
		{"a: 1\nb: \x00\n", "f:2:", "control character"},
		{"```yaml\na: 1\n```\n", "f:1:", "code fence"},
		{"a:\u00a01\nb: 2\n", "f:2:", "no-break space"},
		{"// why\n{\n  \"a\": 1\n}", "f:3:", "a comment starts"},
		{"a: &a [*a]\n", "f:1:", "its own anchor"},
		{"a: 1\rb: 2\r\tc: 3\r", "f:3:", "tab"},
		{"a: 1\nb: x\u009dy\n", "f:2:", "control character"},
		{"a:\n\u00a0\u00a0b: 1\n", "f:2:", "no-break space"},
		{"<<: {a: 1}\n<<: {a: 2}\n", "f:2:", `duplicate key "<<"`},
		{"a:\n- b: 1\n - c: '2'\n", "f:3:", "indent"},
		{"a:\n  - b: '1'\n - c: '2'\n", "f:3:", "indent this line"},
		{"a: 1\nb:x y\n\nc: 2\n", "f:2:", "put a space"},
		{"a: 1\nb: \"x\" && y\n", "f:2:", "whole value in quotes"},
		{"a: 1\nb: [ -f x ] && y\n", "f:2:", "whole value in quotes"},
		{"a: 1\nb: @bob\n", "f:2:", "whole value in quotes"},
		{"a: 1\nb: > out\n", "f:2:", "whole value in quotes"},
		{"a: 1\nb: \"C:\\dir\"\n", "f:2:", "single quotes"},
		{"a: 1\nb: \"C:\\Users\"\n", "f:2:", "single quotes"},
		{"a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> x\n", "f:2:", "conflict markers"},
		{"<<: text\n", "f:1:", "must be a map"},
		{bomb, "f:", "limit"},
		{strings.Repeat("[", 100) + strings.Repeat("]", 100), "f:1:", "deeper"},
		{"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "f:1:", "deeper"},
		{strings.Repeat("[", 1<<20), "f:1:", "depth"},
		{strings.Repeat(" ", textfile.MaxBytes+1), "f: ", "limit"},
	} {
		report := textfile.Report{File: "f"}
		Read([]byte(tc.text), &report)
		if err := report.Err(); err == nil || !strings.HasPrefix(err.Error(), tc.line) || !strings.Contains(err.Error(), tc.cause) {
			t.Errorf("%.40q: got %v, want %s and %q", tc.text, err, tc.line, tc.cause)
		}
	}
}

func TestAKeywordOverridesAMergedOneInAnyCase(t *testing.T) {
	var report textfile.Report
	fields, err := Read([]byte("<<: [{A: 1, b: 2}, {B: 3, C: 4}]\na: 5\n"), &report).AsKeywords(&report)
	if got := show(&Node{Kind: Map, Fields: fields}); got != "[a=5 b=2 c=4]" || err != nil || report.Err() != nil {
		t.Errorf("got %s, %v, %v", got, err, report.Err())
	}
}

func TestNumbersAndDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"90": 90 * time.Second, "0.5": time.Second / 2, "1H 30m": 90 * time.Minute} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]uint32{"010": 10, "4.0": 4, " 2": 2} {
		if got, err := ParseCount(text); got != want || err != nil {
			t.Errorf("ParseCount(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "NaN", "inf", "1e99", "1,5", "1 5", "soon"} {
		_, notDuration := ParseDuration(text)
		_, notCount := ParseCount(text)
		_, notBool := ParseBool(text)
		if notDuration == nil || notCount == nil || notBool == nil {
			t.Errorf("%q: got %v; %v; %v", text, notDuration, notCount, notBool)
		}
	}
}

func TestTooManyValuesAreRefusedUnparsed(t *testing.T) {
	for _, value := range []string{"a,", "-\n", "[]"} {
		var report textfile.Report
		data := []byte("[" + strings.Repeat(value, MaxValues))
		allocations := testing.AllocsPerRun(1, func() { Read(data, &report) })
		if err := report.Err(); err == nil || !strings.Contains(err.Error(), "limit of 10000000 values") || allocations > 100 {
			t.Errorf("%q: %v, after %v allocations", value, err, allocations)
		}
	}
}
