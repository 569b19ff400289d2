package frontmatter

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

func FuzzLooseHeader(f *testing.F) {
	f.Add("---\nName: a: b\ntags:\n  - x\n  - 'y'\n# note\n---\n\nBody\n")
	f.Add("\ufeff\r\n--- \r\nlist: [a, \"b\"]\r\nlist: again\r\n---")
	f.Fuzz(func(t *testing.T, text string) {
		var report textfile.Report
		file, ok := Split([]byte(text), &report)
		if ok != (report.Err() == nil) {
			t.Fatalf("Split says %v, and reports %v", ok, report.Err())
		}
		if all := file.Header + file.Body; !utf8.ValidString(all) || strings.Contains(all, "\r") {
			t.Fatalf("%+v is not plain text", file)
		}
		if !file.HasHeader {
			return
		}
		fields, lines := file.Loose(&report, &textfile.Report{}), strings.Split(file.Header, "\n")
		written := "---\n"
		fields = slices.DeleteFunc(fields, func(f yamlfile.Field) bool {
			if items, _ := (Fields{f}).List(f.Key); slices.Contains(items, "") {
				t.Fatalf("%q has an empty item", f.Key)
			}
			// Only a word is sure to be spelled in the file as it is read.
			return f.Value.Kind != yamlfile.Scalar || f.Key == "" || strings.Trim(f.Key, "abcdefghijklmnopqrstuvwxyz_") != ""
		})
		for _, f := range fields {
			if line := lines[f.Line-file.HeaderLine]; !strings.Contains(strings.ToLower(line), f.Key) {
				t.Fatalf("%q is said to stand on the line %q", f.Key, line)
			}
			written += fmt.Sprintf("%s:%+q\n", f.Key, f.Value.Text)
		}
		again, _ := Split([]byte(strings.ReplaceAll(written+"---\n"+file.Body, "\n", "\r\n")), &report)
		if again.Body != file.Body {
			t.Fatalf("the body %q came back as %q", file.Body, again.Body)
		}
		if !slices.EqualFunc(fields, again.Loose(&report, &report), func(a, b yamlfile.Field) bool { return a.Key == b.Key && a.Value.Text == b.Value.Text }) {
			t.Fatalf("%s came back as %v", written, again.Loose(&report, &report))
		}
	})
}
