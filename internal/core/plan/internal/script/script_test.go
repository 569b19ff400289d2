package script

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/dev/seeded"
)

var item = regexp.MustCompile(`\{\{(item)\}\}`)

func render(command, value string) (string, error) {
	return Parse(command, item, 1<<20).Render(func(string) (Value, error) { return Value{Text: value}, nil })
}

func runShell(dir, command string) (string, error) {
	sh := exec.Command("sh", "-c", command)
	sh.Dir, sh.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "X=x"}
	out, err := sh.CombinedOutput()
	return string(out), err
}

// Each command prints <value>, if the value arrives whole and as data.
var safeAnywhere = []string{
	`printf '<%s>' {{item}}`,
	`printf %s "<{{item}}>"`,
	`printf %s '<{{item}}>'`,
	`printf '<%s>' "$UNSET{{item}}"`,
	`printf '<%s>' $UNSET{{item}}`,
	`v={{item}}; printf '<%s>' "$v" # it's {{item}}`,
	`printf %s "$(printf '<%s>' {{item}})"`,
	`printf %s "$(printf %s "<{{item}}>")"`,
	`printf '<%s>' ${UNSET:-{{item}}}`,
	`printf %s "<${UNSET:-{{item}}}>"`,
	`case {{item}} in {{item}}) printf '<%s>' {{item}};; esac`,
	"printf '<'; cat <<EOF\n$UNSET{{item}}>\nEOF",
	"# heddle_0\ncat <<-EOF\n\t<{{item}}>\n\tEOF",
	"cat <<EOF\n$(printf '%s%s' '<{{item}}>')\nEOF",
	"printf %s \"$(cat <<EOF\n<{{item}}>\nEOF\n)\"",
}

// These may refuse a value, but must never mistake one.
var safeOrRefused = []string{
	"printf '<'; cat <<'EOF'\n{{item}}>\nEOF",
	"cat <<-\\EOF\n\t<{{item}}>\n\tEOF",
	"printf %s \"$(cat <<'EOF'\n<{{item}}>\nEOF\n)\"",
	"printf %s \"`printf '<%s>' {{item}}`\"",
	`printf %s "<${UNSET:-${UNSET}"{{item}}"}>"`,
	"cat <<EOF\n<${UNSET:-{{item}}}>\nEOF",
}

func TestAValueReachesTheShellAsData(t *testing.T) {
	dir := t.TempDir()
	pieces := rapid.SampledFrom([]string{"a", " ", "'", `"`, `\`, "$X", "$(echo b)", "`echo c`", "\n", "\nEOF\n", "\t", "*", ";", ")", "}", "#", "~", "é", "{{item}}"})
	seeded.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "value"), "")
		var batch, want strings.Builder
		for i, command := range append(safeAnywhere, safeOrRefused...) {
			rendered, err := render(command, value)
			if err != nil && (i < len(safeAnywhere) || value == "a") {
				t.Fatalf("%s: %v", command, err)
			}
			if err == nil {
				batch.WriteString(rendered + "\n")
				want.WriteString("<" + value + ">")
				if strings.HasSuffix(command, "EOF") {
					want.WriteString("\n")
				}
			}
		}
		if got, err := runShell(dir, batch.String()); err != nil || got != want.String() {
			t.Fatalf("%s\nprinted %q, %v; want %q", &batch, got, err, &want)
		}
	})
}

func TestNamesAndNumbersStandAsTheyAre(t *testing.T) {
	rendered, err := render(`V_{{item}}=$(({{item}} + 1)); echo "${V_{{item}}}" {{ other }}`, "41")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := runShell(t.TempDir(), rendered); got != "42 {{ other }}\n" || err != nil {
		t.Errorf("%s printed %q, %v", rendered, got, err)
	}
}

func TestABashScriptKeepsItsFirstLine(t *testing.T) {
	const value = "a '$(echo b)"
	rendered, err := render("#!/bin/bash\nlist=({{item}}); [[ $list == {{item}} ]] && cat <<EOF\n{{item}}\nEOF", value)
	if err != nil || !strings.HasPrefix(rendered, "#!/bin/bash\n") {
		t.Fatalf("got %q, %v", rendered, err)
	}
	if got, err := exec.Command("bash", "-c", rendered).Output(); string(got) != value+"\n" || err != nil {
		t.Errorf("%s printed %q, %v", rendered, got, err)
	}
}

func TestUnsafePlacesAreRefused(t *testing.T) {
	for _, tc := range []struct{ command, value, want string }{
		{"echo `echo {{item}}`", "a b", "$(...) instead"},
		{"echo $(({{item}}))", "X", "whole number"},
		{"V_{{item}}=1", "a b", "name of a variable"},
		{"echo ${{item}}", "a", "right after a $"},
		{`echo "\{{item}}"`, "a", "backslash"},
		{`echo $'{{item}}'`, `a\nb`, "ordinary quotes"},
		{"cat <<{{item}}\nx\n{{item}}", "a", "cannot be read"},
		{`echo $'a\' {{item}} \'b' '`, "a", "read differently"},
		{"cat <<'EOF'\nE{{item}}\nEOF", "OF", "would end"},
		{"#!/usr/bin/env python3\nprint('{{item}}')", "a", "a script for python3"},
		{"#!/bin/{{item}}\ntrue", "sh", "#! line"},
		{"#!/bin/bash\n[[ -n a && {{item}} -eq 1 ]]", "a[$(b)]", "whole number"},
		{"#!/bin/bash\n(( {{item}} ))", "a[$(b)]", "whole number"},
		{"#!/bin/bash\necho ${X:{{item}}}", "a[$(b)]", "whole number"},
		{"#!/bin/bash\necho ${X[{{item}}]}", "a[$(b)]", "name of a variable"},
		{"#!/bin/bash\nX[{{item}}]=1", "a[$(b)]", "name of a variable"},
		{"#!/bin/bash\necho $'{{item}}'", `a\nb`, "ordinary quotes"},
		{`echo "{{item}}`, "a", "cannot be read"},
		{strings.Repeat("(", 200_000) + "{{item}}", "a", "limit"},
	} {
		if got, err := render(tc.command, tc.value); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.40s: got %q, %v; want %q", tc.command, got, err, tc.want)
		}
	}
}
