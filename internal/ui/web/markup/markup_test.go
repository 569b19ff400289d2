package markup

import (
	"html"
	"html/template"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	nethtml "golang.org/x/net/html"
)

func TestMarkdown(t *testing.T) {
	for source, want := range map[string]string{
		"## Done\n- a **b** `c`":           "<h2>Done</h2>\n<ul>\n<li>a <strong>b</strong> <code>c</code></li>",
		"Fine.\nVERDICT: pass":             "Fine.<br>\nVERDICT: pass",
		"|a|\n|-:|\n|1|":                   `<td align="right">1</td>`,
		"```go\nreturn \"<\"\n```":         `<span class="c-keyword">return</span> <span class="c-string">&#34;&lt;&#34;</span>`,
		"```[\"><x\nplain\n```":            "<code>plain\n</code>",
		"See https://example.com/a?b&c.":   `<a href="https://example.com/a?b&amp;c"`,
		"![chart](https://example.com/c)":  `nofollow">Image: chart</a>`,
		"[a](javascript:alert(1))":         "<p>a</p>",
		"[file](src/main.go)":              "<p>file</p>",
		"<div>\nVec<T>\n</div>":            "&lt;div&gt;<br>\nVec&lt;T&gt;",
		strings.Repeat(">", 200) + " deep": `<pre class="unrendered">&gt;&gt;`,
	} {
		if got := string(Markdown(source)); !strings.Contains(got, want) {
			t.Errorf("%.40q gives %q, want %q", source, got, want)
		}
	}
}

// FuzzMarkdown holds the output to a list of elements, attributes and schemes.
func FuzzMarkdown(f *testing.F) {
	for _, seed := range []string{
		"<script>x</script>", "<img src=x onerror=x>", "<!--part-->", "[a](JaVaScRiPt:x)", "[a](java&#115;cript:x)",
		"[a](<java\tscript:x>)", "<javascript:x>", "![a](data:image/png;base64,AA)", "[a](data:text/html,x)",
		"[a](//example.com)", "[a](/do/cancel)", "[a](https:/do)", "[a](http://a/\"onclick=\"x)", "[a]\n\n[a]: vbscript:x",
		"&#x202e;&#27;[2J\x1b[31m", "# a {#id onclick=x}", "- [x] done", "|a|\n|:-:|\n|b|", "```html\n<b>\n```", "a@b.example",
	} {
		f.Add(seed)
	}
	elements := strings.Fields("a blockquote br code del em h1 h2 h3 h4 h5 h6 hr input li ol p pre span strong " +
		"table tbody td th thead tr ul")
	attributes := strings.Fields("align checked class disabled href rel start tabindex target title type")
	outside := regexp.MustCompile(`^(?i)(https?://|mailto:)`)
	f.Fuzz(func(t *testing.T, source string) {
		out := string(Markdown(source))
		if strings.ContainsAny(out, "\x1b\u202e") || strings.Contains(out, "<!") {
			t.Fatalf("%q", out)
		}
		for tokens := nethtml.NewTokenizer(strings.NewReader(out)); tokens.Next() != nethtml.ErrorToken; {
			token := tokens.Token()
			if token.Type != nethtml.TextToken && !slices.Contains(elements, token.Data) {
				t.Fatalf("%q has %v", out, token)
			}
			for _, a := range token.Attr {
				if !slices.Contains(attributes, a.Key) || a.Key == "href" && !outside.MatchString(a.Val) {
					t.Fatalf("%q has %v", out, a)
				}
			}
		}
	})
}

func TestHostileMarkdownIsBounded(t *testing.T) {
	const size = 64 << 10
	fill := func(piece string) string { return strings.Repeat(piece, size/len(piece)) }
	for name, source := range map[string]string{
		"quotes": fill("> "), "lists": fill("- "), "brackets": fill("[a]("), "emphasis": fill("*a **a "),
		"many paragraphs of brackets": fill(strings.Repeat("[a](<", 1300) + "\n\n"),
		"nested emphasis":             strings.Repeat("*a ", 500) + strings.Repeat("a* ", 500),
		"references":                  "[a]: http://a/" + strings.Repeat("x", 1900) + "\n\n" + fill("[a]\n\n"),
		"table":                       strings.Repeat("|a", 8000) + "\n" + strings.Repeat("|-", 8000) + "\n" + fill("a\n"),
		"addresses":                   fill("a.a "), "huge": strings.Repeat(fill("a\n\n"), 4),
	} {
		began := time.Now()
		// Unbounded, the worst of these take minutes or gigabytes.
		if out := Markdown(source); len(out) > maxHTML || time.Since(began) > 20*time.Second {
			t.Errorf("%s: %d bytes after %v", name, len(out), time.Since(began))
		}
		t.Log(name, time.Since(began))
	}
}

func TestColourKeepsEveryCharacter(t *testing.T) {
	lines := []string{"/* a", "<b> & c */", "", "func f() { return \"x\" + 1 } // \x00", strings.Repeat("(", 5000), "if"}
	tags := regexp.MustCompile(`</?span[^>]*>`)
	for _, name := range []string{"a.go", "a.py", "a.ts", "a.rs", "a.md", "a.html", "a.php", "Makefile", "a.yaml", "a"} {
		got := Painter{time.Now().Add(time.Minute)}.ForFile(name).Lines(lines)
		for i, line := range lines {
			want := html.UnescapeString(template.HTMLEscapeString(line))
			if text := html.UnescapeString(tags.ReplaceAllString(string(got[i]), "")); text != want {
				t.Errorf("%s: line %d is %.80q", name, i, got[i])
			}
		}
		if want := `<span class="c-comment">&lt;b&gt; &amp; c */</span>`; name == "a.go" && string(got[1]) != want {
			t.Errorf("the second line of a comment is %q", got[1])
		}
	}
}

func TestColourStopsAtItsDeadline(t *testing.T) {
	language := NewPainter().ForFile("a.go")
	language.Lines([]string{"if"}) // This compiles the lexer.
	language.deadline = time.Now().Add(20 * time.Millisecond)
	got := language.Lines(slices.Repeat([]string{"if a { b(1) }"}, 200_000))
	if len(got) != 200_000 || got[len(got)-1] != "if a { b(1) }" {
		t.Errorf("%d lines, the last %q", len(got), got[len(got)-1])
	}
}
