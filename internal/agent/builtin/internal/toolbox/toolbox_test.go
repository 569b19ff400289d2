package toolbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/base/mask"
)

const secret = "hunter2-hunter2"

// newBox works in a folder with these files. A content of "-> TARGET" is a link.
func newBox(t *testing.T, files map[string]string) *Box {
	dir := filepath.Join(t.TempDir(), "work")
	must(t, os.Mkdir(dir, 0o777))
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o777))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o755))
		}
	}
	b := New(Config{Dir: dir, Env: []string{"PATH=" + os.Getenv("PATH")}, Secrets: mask.New(secret), Room: func() int { return 1000 }})
	b.network = network{} // No test reaches the real one.
	t.Cleanup(b.Close)
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// use makes a call written as "tool {arguments}".
func use(t *testing.T, b *Box, call string) string {
	name, arguments, _ := strings.Cut(call, " ")
	tool, ok := Find(b.Tools(), name)
	if !ok {
		return "no tool"
	}
	args, err := tool.Parse(arguments)
	result := ""
	if err == nil {
		result, err = tool.Run(t.Context(), args)
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return result
}

// play makes calls in order. Each is followed by its whole result, or by "~" and a part of it.
func play(t *testing.T, b *Box, script ...string) {
	t.Helper()
	for i := 0; i < len(script); i += 2 {
		got := use(t, b, script[i])
		if part, loose := strings.CutPrefix(script[i+1], "~"); loose && !strings.Contains(got, part) || !loose && got != part {
			t.Errorf("%s:\ngot  %q\nwant %q", script[i], got, script[i+1])
		}
	}
}

func TestReadPages(t *testing.T) {
	b := newBox(t, map[string]string{
		"a": "1\n2\n3", "empty": "", "binary": "a\x00", "big": strings.Repeat("123456789\n", 250), "wide": strings.Repeat("x", 995) + secret + "yyyy\nnext\n",
	})
	must(t, syscall.Mkfifo(filepath.Join(b.config.Dir, "pipe"), 0o666))
	play(t, b,
		`read {"path":"a"}`, "1\n2\n3",
		`Read {"filePath":"`+b.config.Dir+`/a","offset":"2","limit":1,"odd":[]}`, "2\n[lines 2 to 2 of 3; go on with offset 3]",
		`read_file {"file_path":"a","offset":4}`, "error: a: it has only 3 lines",
		`read {"path":"big","offset":101}`, "~[lines 101 to 200 of 250; go on with offset 201]",
		`read {"path":"wide"}`, "~x***yy\n[line 1 has 1003 bytes, and is cut here]\n[lines 1 to 1 of 2",
		`read {"path":"empty"}`, "[the file is empty]",
		`read {"path":"binary"}`, "~binary file",
		`read {"path":"."}`, "~use list",
		`read {"path":"pipe"}`, "~not a regular file",
		`write {"path":"pipe","content":""}`, "~not a regular file",
		`search {"pattern":"next"}`, "wide:2: next\n",
		`read {"path":"no/such"}`, "error: no/such: there is no such file or folder",
		`read {"path":null}`, `error: the argument "path" is missing`,
		`read {"path":["a"]}`, "~must be of type string",
		`read {"path":"a","limit":"all"}`, "~must be of type integer",
	)
}

func TestWriteAndEdit(t *testing.T) {
	b := newBox(t, map[string]string{"run.sh": "a\r\nb\r\n", ".env": "KEY=" + secret + "\nA=1\n"})
	play(t, b,
		`write {"path":"x/y/z","content":"a a b"}`, "Wrote 5 bytes to x/y/z.",
		`edit {"path":"x/y/z","old":"a","new":"c"}`, "~occurs 2 times",
		`edit {"path":"x/y/z","old":"q","new":"c"}`, "~does not occur",
		`edit {"path":"x/y/z","old":"","new":"c"}`, "~is empty",
		`edit {"path":"x/y/z","oldString":"a ","newString":"","replaceAll":true}`, "Made 2 replacements in x/y/z.",
		`write {"path":"x/y/z"}`, `~"content" is missing`,
		`read {"path":"x/y/z"}`, "b",
		`edit {"path":"run.sh","old":"a\nb","new":"c\nd"}`, "~1 replacement",
		`read {"path":"run.sh"}`, "c\r\nd\r\n",
		`shell {"command":"test -x run.sh"}`, "[no output; exit status 0]",
		`write {"path":".env","content":"KEY=***\nA=2\n"}`, "~would destroy",
		`edit {"path":".env","old":"A=1","new":"A=2"}`, "~1 replacement",
		`shell {"command":"grep -c hunter .env"}`, "1\n",
		`search {"pattern":"hunter"}`, "[nothing found]",
	)
}

func TestFileToolsStayInside(t *testing.T) {
	b := newBox(t, map[string]string{
		"../private": "p", "../notes/n": "note", "../diff": "d", "../notes/out": "-> ../private", ".git/config": "c", "a": "a",
		"up": "-> ..", "git": "-> .git", "hook": "-> .git/hook", "alias": "-> a",
	})
	outside := filepath.Dir(b.config.Dir)
	b.config.AlsoRead = []string{outside + "/later", outside + "/notes", outside + "/diff"}
	for _, path := range []string{"../private", outside + "/private", "up/private", "../work2/x", "../notes/out"} {
		for _, tool := range []string{"read", "list", "search", "write", "edit"} {
			play(t, b, fmt.Sprintf(`%s {"path":%q,"pattern":"p","content":"x","old":"p","new":"x"}`, tool, path), "~outside the working folder")
		}
	}
	for _, path := range []string{".git/config", ".GIT/x", "git/new/x", "sub/.git", "a/../.git/x"} {
		play(t, b, fmt.Sprintf(`write {"path":%q,"content":"x"}`, path), "~under .git")
	}
	play(t, b,
		`write {"path":"hook","content":"x"}`, "~link to nothing",
		`read {"path":"alias"}`, "a",
		`read {"path":"`+outside+`/diff"}`, "d",
		`read {"path":"`+outside+`/notes/n"}`, "note",
		`search {"path":"`+outside+`/notes","pattern":"."}`, "~/notes/n:1: note\n",
		`write {"path":"`+outside+`/notes/n","content":"x"}`, "~outside the working folder",
	)
}

func TestListAndSearch(t *testing.T) {
	b := newBox(t, map[string]string{
		"a.go": "f(x)\n", "src/b.go": "\nf(y)\n", "src/c.md": "f(z)", ".git/x.go": "f(", "node_modules/m.go": "f(m)", "link": "-> src/c.md",
		"many": strings.Repeat("row\n", 900), "wide": strings.Repeat("-", 5000) + "needle",
	})
	play(t, b,
		`list {}`, "a.go\nlink\nmany\nnode_modules/\nsrc/\nwide\n",
		`glob {"pattern":"*.go"}`, "a.go\nsrc/b.go\n",
		`list {"path":"src","glob":"./*.md"}`, "src/c.md\n",
		`list {"glob":"["}`, "~not a valid glob",
		`list {"path":"nowhere"}`, "~no such file",
		`grep {"pattern":"f\\(.\\)","include":"*.go"}`, "a.go:1: f(x)\nsrc/b.go:2: f(y)\n",
		`search {"pattern":"f(","path":"node_modules"}`, "~literally]\nnode_modules/m.go:1: f(m)\n",
		`search {"pattern":"row"}`, "~[there is more",
		`search {"pattern":"needle"}`, "~--needle",
	)
	b.config.Visible = func(rel string) bool { return rel == "src/b.go" || rel == "link" }
	play(t, b,
		`list {}`, "link\nsrc/\n",
		`list {"path":"src"}`, "src/b.go\n",
		`search {"pattern":"f"}`, "src/b.go:2: f(y)\n",
		`read {"path":"a.go"}`, "~no such file",
		`read {"path":"link"}`, "~no such file",
	)
}

func TestShell(t *testing.T) {
	t.Setenv("NOT_FOR_THE_SHELL", "x")
	b := newBox(t, map[string]string{"a": "here"})
	play(t, b,
		`bash {"cmd":"cat a - ; echo ' too' >&2; exit 3"}`, "here too\n[exit status 3]",
		`shell {"command":"printf %0495d 0; echo `+secret+`; printf %0200000d 0; echo end"}`, "~0***\n0\n[199503 bytes left out]\n0",
		`shell {"command":"printf %0200000d 0; echo end"}`, "~0end\n",
	)
	if got, err := b.shell(t.Context(), "sleep 600 | cat", 50*time.Millisecond); err != nil || got != "[stopped at its timeout of 50ms]" {
		t.Errorf("got %q, %v", got, err)
	}
	b.config.Env = nil
	play(t, b, `shell {"command":"echo ${NOT_FOR_THE_SHELL-unset}"}`, "unset\n")
	for n, want := range map[int]time.Duration{0: defaultTimeout, 30: 30 * time.Second, 3600: maxTimeout, 120000: 2 * time.Minute} {
		if got := timeoutOf(n); got != want {
			t.Errorf("a timeout of %d is %s, want %s", n, got, want)
		}
	}
}

func TestBackgroundChildLivesUntilClose(t *testing.T) {
	b := newBox(t, nil)
	for _, name := range []string{"go", "alive"} {
		must(t, syscall.Mkfifo(filepath.Join(b.config.Dir, name), 0o666))
	}
	play(t, b,
		`shell {"command":"(read x < go; printf %0200000d 0 && exec > alive && echo yes && sleep 600) & echo started"}`, "started\n",
		`shell {"command":"echo > go"}`, "~no output",
	)
	alive, err := os.Open(filepath.Join(b.config.Dir, "alive"))
	must(t, err)
	defer alive.Close()
	if line, _ := bufio.NewReader(alive).ReadString('\n'); line != "yes\n" {
		t.Fatalf("the child did not survive its output: %q", line)
	}
	b.Close()
	_, err = io.ReadAll(alive) // It ends with the child.
	must(t, err)
}
