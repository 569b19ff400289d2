package shell

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/dev/seeded"
)

// shells are what sh is on one system or another, and the #! line for bash.
var shells = [][]string{{"sh"}, {"bash", "--posix"}, {"bash"}}

type outcome struct {
	status         int
	stdout, stderr string
}

func run(t rapid.TB, dir string, shell []string, text string) outcome {
	t.Helper()
	cmd := exec.Command(shell[0], append(shell[1:len(shell):len(shell)], "-c", text)...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"PATH=" + os.Getenv("PATH")}, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func runStrict(t rapid.TB, dir string, shell []string, text string) (_ outcome, explanation string) {
	t.Helper()
	return runScript(t, dir, shell, Script{Text: text})
}

func runScript(t rapid.TB, dir string, shell []string, script Script) (_ outcome, explanation string) {
	t.Helper()
	progress := filepath.Join(dir, "it's progress")
	_ = os.Remove(progress) // There may be none.
	if slices.Equal(shell, []string{"bash"}) {
		script.Text = "#!/bin/bash\n" + script.Text
	}
	program, err := Prepare(script, progress)
	if err != nil {
		t.Fatalf("%s: %v", script.Text, err)
	}
	got := run(t, dir, shell, program.Text)
	noted, _ := os.ReadFile(progress) // A script of one statement writes none.
	return got, program.Explain(string(noted))
}

func TestAScriptFailsWhenACommandDoes(t *testing.T) {
	const bad = "sh -c 'echo BAD; exit 3'"
	for script, want := range map[string]int{
		"false\necho done":                           1,
		"false; echo done":                           1,
		"for i in 1 2; do [ $i = 2 ]; done":          1,
		"eval 'false; true'":                         1,
		bad + " | tee log":                           3,
		bad + " | cat | cat\necho done":              3,
		"echo a | " + bad + " | cat":                 3,
		"(exit 3) | (exit 4) | true":                 4,
		"true | (exit 141)":                          141,
		"{ false; echo a; } | cat":                   1,
		"echo a | while read x; do false; :; done":   1,
		"true && " + bad + " | cat":                  3,
		"false || " + bad + " | cat":                 3,
		"if true; then " + bad + " | cat; fi":        3,
		"case a in a) " + bad + " | cat;; esac":      3,
		"f() { " + bad + " | cat; }; f":              3,
		"x=$(" + bad + " | cat); echo $x":            3,
		"x=`" + bad + " | cat`; echo $x":             3,
		"x=$(false; echo a); echo $x":                1,
		"(exit 3) <<E | cat\na\nE\necho done":        3,
		"(exit 3) |\n # why\n cat":                   3,
		"IFS=,; set -Cu; (exit 3) | cat":             3,
		"exec 7>a 8>b; (exit 3) | cat":               3,
		"(trap : EXIT; exec " + bad + ") | cat":      3,
		"set +e; (exit 3) | cat; exit $?":            3,
		"(exit 3) | cat & wait $!":                   3,
		"! true\necho done":                          1,
		"true && ! true\necho done":                  1,
		"! " + bad + " | grep -q BAD":                1,
		"! " + bad + " | grep -q BAD\necho done":     1,
		"f() { " + bad + " | grep -q BAD; }; ! f":    1,
		`test -z "$(false; echo found)"`:             1,
		"test -z \"`false; echo found`\"":            1,
		`f() { false; echo found; }; test -z "$(f)"`: 1,

		bad + " & true & wait; echo done":                  3,
		"IFS=:; for i in 0 3 0; do (exit $i) & done\nwait": 3,
		"true & wait; " + bad + " | cat & wait":            3,
		"{ " + bad + " || true; } & wait":                  0,
		bad + " & wait || true; true & wait":               0,
		bad + " & wait && true; echo done":                 3,
		"true & (true & wait); wait":                       0,
		"sleep 9 & kill $!; wait":                          0,
		// Work on the left of && fails the script, and a question does not.
		bad + " && true\necho done":                        3,
		bad + "&&true&&true; echo done":                    3,
		"true && " + bad + " &&\n # why\n true\necho done": 3,
		"[ a ] && " + bad + " && echo ok; echo done":       3,
		"cat f 2>&- || " + bad + " && true; echo done":     3,
		"f() { " + bad + " && true; echo done; }; f":       3,
		"(exit 3) <<E && true\na\nE\necho done":            3,
		"cd . && { false; true; }; echo done":              1,
		"cd . && " + bad + " | cat; echo done":             3,
		"set +e; " + bad + " && true; exit $(($? + 1))":    4,
		bad + " && true || true; echo done":                0,
		"f() { " + bad + " && true; :; }; f || exit 9":     0,
		"[ -f x ] && " + bad + " && true; echo done":       0,
		"cd . && [ -f x ] && cat x; echo done":             0,
		"echo a | grep -q b && echo found; echo done":      0,
		"command -v nothing && nothing; echo done":         0,
		"on=false; $on && echo on; echo done":              0,
		"for i in 1 2; do " + bad + " && break; done; :":   0,
		bad + " && ok=1; echo done":                        0,
		bad + " && { echo passed; exit 9; }; echo done":    0,

		// Such work is as strict as it would be alone.
		bad + " | tee log && echo ok":                3,
		"(" + bad + "; echo built) && echo ok":       3,
		"f() { " + bad + "; :; }; f && echo ok":      3,
		"x=$(" + bad + " | cat) && echo ok":          3,
		"set +e; (exit 3) && true; exit $(($? + 1))": 4,
		"d=/no; $d/such && echo ok; echo done":       127,
		`f() { "$@" && echo ok; :; }; f ` + bad:      3,
		"t=/no/such; \"$t\" && echo ok; echo done":   127,
		"echo a >a; : >b; diff a b && echo ok; :":    1,
		// A retry, a quiet comparison and a function that only asks are questions.
		"for i in 1 2; do " + bad + " && echo up && break; done; :":     0,
		"echo a >a; : >b; cmp -s a b && :; diff a b >/dev/null && :; :": 0,
		`has() { command -v "$1"; }; has nothing && nothing; :`:         0,
		"${on:-false} && echo on; echo done":                            0,

		// A closed pipe is no failure.
		"yes | head -n 1":              0,
		"yes | cat | grep -q y; true":  0,
		"while :; do echo; done | :":   0,
		"false || true\necho done":     0,
		"false && true\necho done":     0,
		"false && ! true\necho done":   0,
		"! false\necho done":           0,
		"set +e; false; echo done":     0,
		"{ false || true; } | cat":     0,
		"echo $(false) $(false | cat)": 0,
		// A pipeline that is tested keeps its last command's status.
		"if " + bad + " | grep -q BAD; then exit 0; fi; exit 9":               0,
		"while " + bad + " | grep -q BAD; do exit 0; done; exit 9":            0,
		bad + " | awk /BAD/ && echo found":                                    0,
		bad + " | grep -q BAD || exit 9":                                      0,
		bad + " | grep -q BAD && exit 0; exit 9":                              0,
		"x=$(" + bad + " | grep BAD) || exit 9":                               0,
		"f() { " + bad + " | grep -q BAD; }; if f; then exit 0; fi; exit 9":   0,
		"f() { " + bad + " | grep -q BAD; }; g() { f; }; g && exit 0; exit 9": 0,
	} {
		for _, shell := range shells {
			if got, _ := runStrict(t, t.TempDir(), shell, script); got.status != want {
				t.Errorf("%s: %s\ngot %+v, want status %d", shell, script, got, want)
			}
		}
	}
}

func TestAQuestionSkipsNoPartOfACheck(t *testing.T) {
	for line, want := range map[string]int{
		`test -z "$(echo a.go)" && true`:                 1,
		"test -f dist/app.js && echo built":              1,
		"[ -f x ] && grep -q a x":                        1,
		"cd . && ! echo TODO | grep -q TODO && true":     1,
		"echo a | grep -q b && true":                     1,
		"command -v nothing >/dev/null && nothing || :":  0,
		"for f in a b; do [ $f = b ] && echo $f; done":   1,
		"f() { cmp -s /dev/null /bin/sh && :; :; }; f":   1,
		"[ a ] && ! false && echo a | grep -q a && true": 0,
		"if [ -f x ] && true; then false; fi":            0,
		"[ -f .env ] && . ./.env":                        0,
		"[ -d tmp ] && { echo cleaning; rm -r tmp; }":    0,
		"echo a | grep -q BAD && exit 9":                 0,
		"echo a | grep -q BAD && { echo BAD; false; }":   0,
		"die() { echo $1; exit 9; }; [ -f x ] && die x":  0,
		"on=false; $on && echo on; false && echo on":     0,
		"[ -f x ] && sh -c : && rm -f cover.out":         1,
		"[ -f x ] && { sh -c :; cd ..; }":                1,
		"[ -f .env ] && export $(cat .env | xargs)":      0,
		"[ -f .env ] && set -a && . ./.env && set +a":    0,
		"[ -s errors ] && (cat errors; exit 9)":          0,
		"[ -s errors ] && { cat errors && exit 9; }":     0,
	} {
		for _, shell := range shells {
			script := Script{Text: line + "\necho done", IsCheck: true}
			got, why := runScript(t, t.TempDir(), shell, script)
			if got.status != want || want != 0 && !strings.Contains(why, "write `if`") && !strings.HasPrefix(line, "f()") {
				t.Errorf("%s: %s\ngot %+v%s, want status %d", shell, line, got, why, want)
			}
			if got, _ := runStrict(t, t.TempDir(), shell, script.Text); got.status != 0 {
				t.Errorf("%s, outside a check: %s\ngot %+v", shell, line, got)
			}
		}
	}
}

func TestAFilterHidesNoFailureInACheck(t *testing.T) {
	const bad = "sh -c 'echo BAD; exit 3'"
	for line, want := range map[string]int{
		bad + " | tee log || exit 9":                           9,
		bad + " 2>&1 | tail -n 20 || { echo failed; exit 9; }": 9,
		"if ! " + bad + " | tee log; then exit 9; fi":          9,
		"if " + bad + " | sed s/a/b/; then :; else exit 9; fi": 9,
		bad + " | tee log && exit 0; exit 9":                   9,
		"f() { " + bad + " | tee log; }; f || exit 9":          9,
		bad + " | head -n 50 && echo ok":                       3,
		bad + " | grep -v 'no test files' && echo ok":          3,
		bad + " | tee log || true":                             0,
		"yes | head -n 1 || exit 9":                            0,
		"if ! echo a | tee log; then exit 9; fi":               0,
		bad + " | grep -q BAD && echo ok":                      0,
		"if " + bad + " | grep -v vendor; then exit 9; fi":     9,
		bad + " | grep -v vendor && exit 9":                    9,
	} {
		for _, shell := range shells {
			if got, _ := runScript(t, t.TempDir(), shell, Script{Text: line + "\necho done", IsCheck: true}); got.status != want {
				t.Errorf("%s: %s\ngot %+v, want status %d", shell, line, got, want)
			}
		}
	}
	script := Script{Text: bad + " | tee log || :\n" + bad + " | tee log && exit ${PIPESTATUS[0]}", IsCheck: true}
	if got, _ := runScript(t, t.TempDir(), []string{"bash"}, script); got.status != 3 {
		t.Errorf("%s\ngot %+v", script.Text, got)
	}
}

func TestBashInAScriptForShHidesNoFailure(t *testing.T) {
	for script, want := range map[string]int{
		"sh -c 'exit 3' &>/dev/null":                         3,
		"sh -c 'exit 3'&>>log && echo ok":                    3,
		"&>log sh -c 'exit 3'\necho done":                    3,
		"ls /no/such &>log || grep -q such log":              0,
		`test -z "$(ls /no/such &>log)" && grep -q such log`: 0,
		"if [ a == a ]; then exit 9; fi":                     9,
		"test a == b || exit 9":                              9,
		"[ = != == ]":                                        0,
	} {
		for _, shell := range shells {
			if got, _ := runStrict(t, t.TempDir(), shell, script); got.status != want {
				t.Errorf("%s: %s\ngot %+v, want status %d", shell, script, got, want)
			}
		}
	}
	for _, script := range []string{"if [[ -n a ]]; then exit 9; fi", "((2 > 1)) && exit 9\necho done"} {
		for _, shell := range shells {
			got, _ := runStrict(t, t.TempDir(), shell, script)
			if got.status != 9 && (got.status != 2 || !strings.Contains(got.stderr, "#!/bin/bash")) {
				t.Errorf("%s: %s\ngot %+v", shell, script, got)
			}
		}
	}
}

func TestACheckDoesNotPassForWantOfAProgram(t *testing.T) {
	for line, want := range map[string]int{
		`test -z "$(nosuchfmt -l .)"`:                                  127,
		`[ -z "$(ls | nosuchfmt)" ] && true`:                           127,
		`if [ -n "$(nosuchfmt -l .)" ]; then exit 9; fi`:               127,
		`test -z "$(nosuchfmt -l .)" || { echo unformatted; exit 9; }`: 127,
		"! nosuchlint src":                                             127,
		"! nosuchlint | grep -q BAD":                                   127,
		"if nosuchlint | grep -q BAD; then exit 9; fi":                 127,
		"! grep -r TODO nosuchdir":                                     1,
		"echo TODO >f; ! grep TODO f":                                  1,
		"echo a >f; ! grep TODO f":                                     0,
		"! grep -rs TODO nosuchdir":                                    0,
		`f() { :; }; test -z "$(f | grep a)"`:                          0,
		`test -z "$(nosuchfmt 2>/dev/null)"`:                           0,
		`test -z "$(nosuchfmt || true)"`:                               0,
		`x=a; test "${x:-$(nosuchfmt)}" = a`:                           0,
		"nosuchlint | grep -q BAD || true":                             0,
		"if ! nosuchlint --version; then echo skipped; fi":             0,
		"! nosuchlint >/dev/null 2>&1":                                 0,
	} {
		for _, shell := range shells {
			got, _ := runScript(t, t.TempDir(), shell, Script{Text: line + "\necho done", IsCheck: true})
			if got.status != want || want == 127 && !strings.Contains(got.stderr, "not found") {
				t.Errorf("%s: %s\ngot %+v, want status %d", shell, line, got, want)
			}
		}
	}
}

func TestBashKeepsItsOwnWays(t *testing.T) {
	for script, want := range map[string]int{
		"[[ a =~ a|b ]]; echo done":                        0,
		"[[ a == b ]]; echo done":                          1,
		"mkdir a && cd $_; echo done":                      0,
		"[[ a == b ]] && echo a; ((0)) && echo b; :":       0,
		"(exit 3) | cat && (exit $((PIPESTATUS[0] + 1)))":  4,
		"echo 'false; true' >lib; . ./lib && echo ok":      0,
		"mkdir a; cd $_":                                   0,
		"f() { echo a | cat; }; export -f f; bash -c f":    0,
		`f() (false | cat); bash -ec "$(declare -f f); f"`: 1,
		"(exit 3) |& cat":                                  3,
		"time (exit 3) | cat":                              3,
		"(exit 3) | cat; exit $((PIPESTATUS[0] + 1))":      4,
		"set -o pipefail; f() { false | cat; }; f || exit": 1,
		"diff <(false; echo a) <(echo a); echo done":       0,
		`echo a > f; [ "$(< f)" = a ]`:                     0,
	} {
		if got, _ := runStrict(t, t.TempDir(), []string{"bash"}, script); got.status != want {
			t.Errorf("%s\ngot %+v, want status %d", script, got, want)
		}
	}
}

func TestTimeMayBeAProgram(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "time"), []byte("#!/bin/sh\nexec \"$@\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, shell := range shells {
		got, _ := runStrict(t, dir, shell, "PATH=$PWD:$PATH\ntime echo a | cat\ntime sh -c 'exit 3' | cat")
		if got.status != 3 || got.stdout != "a\n" {
			t.Errorf("%s: %+v", shell, got)
		}
	}
}

// harmless are statements in which nothing fails, or nothing that is not tested.
var harmless = []string{
	"echo a", "echo é | cat", "printf 'b\\na\\n' | sort | head -n 1", "yes | head -n 2", "echo to-stderr >&2 | cat",
	"cat <<E | tr a b\na $(echo a | cat)\nE", "cat <<-'E' | cat\n\t$(a | b)\n\tE", "echo a | cat <<E\nb\nE", ">f echo a | cat",
	"echo a \\\n | cat", "echo a |\n  # a | b\n  cat", "echo 'a | b' \"c | d\" e\\|f", "false || echo $? | cat",
	"false && :\necho $?", `false || echo "$(echo $?)"`, "x=$(echo a | cat); echo $x", "x=`echo a | cat`; echo $x",
	"x=`echo \\`echo a | cat\\` | cat`; echo $x", "echo `echo \\`echo a\\``", "echo ${u:-$(echo a | cat)} $((1 | 2))",
	"set -- 'a b' c; printf '<%s>' \"$@\" | cat", "exec 9>f; echo a >&9 | cat; cat f", "{ echo a >&3 | cat; } 3>&1",
	"ls /dev/fd/ | cat", "(echo a) | (cat)", "! false", "! echo a | grep b", "set -x; echo traced; set +x",
	`test -z "$(true | cat)"`, "set -x; ! grep a /dev/null; set +x", "true & true & # c\nwait", "! grep a <<E\nb\nE",
	"echo a | cat &\nwait", "env | grep -c heddle || :",
	"echo a && echo b&&echo c | cat", "cat <<E && echo b\na\nE", "echo a \\\n && # c\n echo $?", "cd . && ! false && >f echo a",
	"set -x; cd . && echo a; set +x", "echo a | cat && (echo b) && { echo c; } >&2",
	"set -x; on=true; $on && { echo a; } && echo b; set +x", "cat <<E | cat &&\na\nE\necho b", "(echo a) && echo b &\nwait",
	"(trap 'echo bye' EXIT; echo a | cat)", "echo a | { read x; echo $x; }", "echo a # b | c",
}

var surroundings = []string{
	"%s", "%s", "{\n%s\n}", "(\n%s\n)", "if true; then\n%s\nfi", "if\n%s\nthen echo yes; fi", "for i in 1 2; do\n%s\ndone",
	"case a in a)\n%s\n;; esac", "fn() {\n%s\n}\nfn", "{\n%s\n} | cat", "true && {\n%s\n}", "y=$(\n%s\n); echo \"$y\"",
}

func TestAScriptInWhichNothingFailsGivesTheSameBytes(t *testing.T) {
	dir := t.TempDir()
	seeded.Check(t, func(t *rapid.T) {
		var lines []string
		for range rapid.IntRange(1, 4).Draw(t, "statements") {
			statement := rapid.SampledFrom(harmless).Draw(t, "statement")
			for _, around := range rapid.SliceOfN(rapid.SampledFrom(surroundings), 0, 2).Draw(t, "around") {
				statement = fmt.Sprintf(around, statement)
			}
			lines = append(lines, statement)
		}
		script, shell := strings.Join(lines, "\n"), rapid.SampledFrom(shells[:2]).Draw(t, "shell")
		want := run(t, dir, shell, script)
		isCheck := rapid.Bool().Draw(t, "check")
		if got, _ := runScript(t, dir, shell, Script{Text: script, IsCheck: isCheck}); got != want || want.status != 0 {
			t.Fatalf("%s\ngot  %+v\nwant %+v", script, got, want)
		}
	})
}

func TestLineNumbersHold(t *testing.T) {
	for _, shell := range shells[:2] {
		const script = "echo a | cat\n\nx=$(echo b | cat)\nno-such-command"
		if got, _ := runStrict(t, t.TempDir(), shell, script); !strings.Contains(got.stderr, " 4: no-such-command") {
			t.Errorf("%s: %+v", shell, got)
		}
	}
}

func TestAFailureIsExplained(t *testing.T) {
	for script, want := range map[string]string{
		"false":                        "",
		"true\n\nfalse":                " at line 3, `false`",
		"true\ntest a = b\necho done":  " at line 2, `test a = b` (a script stops when a command fails; where one may, add `|| true`)",
		"false | cat":                  " (a pipeline fails when any part does; where one may, write `{ part || true; }`)",
		"if true; then\nexit 2\nfi\n:": "",
		"true; false":                  "",
		"if true; then\nfalse\nfi\n:":  " at line 1, `if true; then…` (a script stops when a command fails; where one may, add `|| true`)",
	} {
		if _, got := runStrict(t, t.TempDir(), shells[0], script); got != want {
			t.Errorf("%s\ngot  %q\nwant %q", script, got, want)
		}
	}
}

func TestTheFirstLineChoosesTheInterpreter(t *testing.T) {
	for script, want := range map[string]string{
		"false; true":                              "[] strict",
		"#!/bin/busybox sh\nfalse; true":           "[/bin/busybox sh] strict",
		"\n #! /bin/bash -x\nfalse; true":          "[/bin/bash -x] strict",
		"#!/usr/bin/env -S A=b bash\nfalse; true":  "[/usr/bin/env -S A=b bash] strict",
		"#!/usr/bin/env python3\nprint(1 | 2); ()": "[/usr/bin/env python3] as written",
	} {
		program, err := Prepare(Script{Text: script}, "progress")
		kind := "strict"
		if program.Text == script {
			kind = "as written"
		}
		if got := fmt.Sprint(program.Interpreter, " ", kind); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", script, got, err, want)
		}
	}
}

func TestAPipelineThatCannotBeCheckedIsRefused(t *testing.T) {
	for script, want := range map[string]string{
		"shopt -s lastpipe; a | read x":      "lastpipe",
		"false | (cat":                       "cannot be read",
		strings.Repeat("(", 200_000) + "a|b": "limit",
		"exec 3>a 4>a 5>a 6>a 7>a 8>a; a|b":  "file descriptors",
	} {
		if err := Check(script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", script, err, want)
		}
	}
}
