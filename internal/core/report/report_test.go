package report

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var update = flag.Bool("update", false, "rewrite the expected reports")

// sample is a run with one of everything, in which SAID is replaced.
func sample(t testing.TB, said string) *Report {
	read := func(name string) string {
		text, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "SAID", strings.Trim(fmt.Sprintf("%q", said), `"`))
	}
	file := func(size int64) manifest.File {
		return manifest.File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Size: size}
	}
	return Build(Sources{
		Run: parse(t, &heddlev1.Run{}, read("run.txtpb")), Plan: parse(t, &heddlev1.Plan{}, read("plan.txtpb")),
		Answers: map[string]string{
			"l3": "Added a token bucket.\n" + said,
			"d1": said,
			"r1": "The refill races with Take.\nVERDICT: fail",
			"r2": "VERDICT: pass",
		},
		Landings: []Landing{
			{
				"limiter", manifest.Changeset{
					{Path: "limit/bucket.go", After: file(1)}, {Path: "limit/old.go", Before: file(1)},
					{Path: "tmp", After: file(1)},
				},
			},
			{"docs", manifest.Changeset{{Path: "docs/" + said, Before: file(1), After: file(2)}}},
			{
				"limiter", manifest.Changeset{
					{Path: "limit/bucket.go", Before: file(1), After: file(2)}, {Path: "tmp", Before: file(1)},
				},
			},
		},
	})
}

func render(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTheReportOfARun(t *testing.T) {
	r := sample(t, "limits")
	for name, write := range map[string]func(io.Writer) error{
		"testdata/report.txt": r.WriteText, "testdata/report.md": r.WriteMarkdown,
	} {
		got := render(t, write)
		if *update {
			if err := os.WriteFile(name, []byte(got), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(name); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); -update rewrites it. Got:\n%s", name, err, got)
		}
	}
	nulls := regexp.MustCompile(`"(\w+)": null`).FindAllStringSubmatch(render(t, r.WriteJSON), -1)
	if len(nulls) != 3 || nulls[0][1] != "cost_usd" {
		t.Errorf("only the unknown price of the run, the attempt and the model may be null: %q", nulls)
	}
}

func TestAModelsTextStaysText(t *testing.T) {
	const said = "\x1b]0;title\a\x1b[2J\u009b\u202e</pre><script>x</script><img src=x> ![i](http://h.invalid) " +
		"www.h.invalid | b\n```\n# Forged\r`````\n<b>"
	r := sample(t, said)
	text := render(t, r.WriteText)
	markdown := render(t, r.WriteMarkdown)
	page := render(t, r.WriteHTML)
	document := render(t, r.WriteJSON)
	for _, out := range []string{text, markdown, page, document} {
		if strings.ContainsAny(out, "\x1b\a\r\u009b\u202e") || !strings.Contains(out, "Forged") {
			t.Errorf("a control character stayed, or the text went:\n%q", out)
		}
	}
	if strings.Contains(text, "\n# Forged") {
		t.Errorf("a line passes for the report's own:\n%s", text)
	}
	outside := regexp.MustCompile("(?ms)^``````text$.*?^``````$").ReplaceAllString(markdown, "")
	found := regexp.MustCompile(`[^\\](<|\[|://)|www\.|\n# Forged|\| b\b`).FindString(strings.ReplaceAll(outside, `\|`, ""))
	if found != "" {
		t.Errorf("%q is markup in:\n%s", found, outside)
	}
	tags := func(page string) string {
		kinds := map[string]bool{}
		for _, tag := range regexp.MustCompile(`<\w+`).FindAllString(page, -1) {
			kinds[tag] = true
		}
		return fmt.Sprint(kinds)
	}
	if got, want := tags(page), tags(render(t, sample(t, "limits").WriteHTML)); got != want {
		t.Errorf("the page has the tags %s, want %s", got, want)
	}
	var decoded struct{ Objective string }
	if err := json.Unmarshal([]byte(document), &decoded); err != nil || !strings.HasSuffix(decoded.Objective, said) {
		t.Errorf("JSON lost the text: %q, %v", decoded.Objective, err)
	}
}

func TestThePageAllowsOnlyItsOwnStyle(t *testing.T) {
	page := render(t, sample(t, "limits").WriteHTML)
	sum := sha256.Sum256([]byte(regexp.MustCompile(`(?s)<style>(.*)</style>`).FindStringSubmatch(page)[1]))
	if !strings.Contains(html.UnescapeString(page),
		`content="default-src 'none'; style-src 'sha256-`+base64.StdEncoding.EncodeToString(sum[:])) {
		t.Error("the policy does not name the style sheet")
	}
	if found := regexp.MustCompile(`<script|src=|href="[^#]|url\(|@import`).FindString(page); found != "" {
		t.Errorf("the page has %s", found)
	}
}

func wide(t testing.TB, tasks int) Sources {
	s := Sources{
		Run: &heddlev1.Run{State: heddlev1.RunState_RUN_STATE_FAILED}, Plan: &heddlev1.Plan{}, Answers: map[string]string{},
	}
	for i := range tasks {
		id := fmt.Sprint("task", i)
		s.Run.Tasks = append(s.Run.Tasks, parse(t, &heddlev1.Task{},
			fmt.Sprintf(`id: %q kind: TASK_KIND_PRODUCER state: TASK_STATE_SUCCEEDED attempts {id: %[1]q landing: 1}`, id)))
		s.Answers[id] = "Done with " + id + "."
	}
	s.Run.Tasks[tasks-1].State = heddlev1.TaskState_TASK_STATE_FAILED
	return s
}

func TestALargeRunStaysShortAndShowsItsFailure(t *testing.T) {
	r := Build(wide(t, 2000))
	text := render(t, r.WriteText)
	if strings.Count(text, "\n") > 400 || strings.Count(text, "unchecked change") != 1 ||
		!regexp.MustCompile(`STATE\ntask1999 +failed`).MatchString(text) || !strings.Contains(text, "And 1900 more") {
		t.Errorf("got:\n%s", text)
	}
	if got := strings.Count(render(t, r.WriteHTML), "Done with"); got != 2000 {
		t.Errorf("the page has %d answers", got)
	}
}

func TestShortenKeepsBothEnds(t *testing.T) {
	got := Shorten("first" + strings.Repeat("é", 5000) + "final")
	if !utf8.ValidString(got) || len(got) > maxTextBytes+40 || !strings.HasPrefix(got, "first") ||
		!strings.HasSuffix(got, "final") || !strings.Contains(got, "[8012 bytes left out]") {
		t.Errorf("got %q", got)
	}
}

func BenchmarkPageOf2000Tasks(b *testing.B) {
	sources := wide(b, 2000)
	for b.Loop() {
		render(b, Build(sources).WriteHTML)
	}
}
