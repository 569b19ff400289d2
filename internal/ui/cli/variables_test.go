package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryFlagOfAServiceHasAVariableOfItsOwn(t *testing.T) {
	taken := strings.Fields("HOME TOKEN RUN TASK ATTEMPT RUNNER DIFF MODEL BASE_URL API_KEY READ_ONLY MARKER " +
		"SUPERVISOR FETCH_PRIVATE")
	for _, name := range []string{"controller", "runner"} {
		cmd, _, err := (&app{}).root().Find([]string{name})
		if err != nil {
			t.Fatal(err)
		}
		_, help, _ := heddle(t, name, "--help")
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			variable := variableOf(flag)
			if slices.Contains(taken, strings.TrimPrefix(variable, "HEDDLE_")) ||
				!strings.Contains(help, "[$"+variable+"]") {
				t.Errorf("%s --%s: %s means something else, or is not in the help", name, flag.Name, variable)
			}
			// Whether or not the value suits the flag, it must be read.
			t.Run(variable, func(t *testing.T) {
				t.Setenv(variable, "1")
				defer func() { flag.Changed = false }()
				if err := cmd.PreRunE(cmd, nil); !flag.Changed && !strings.Contains(fmt.Sprint(err), variable) {
					t.Errorf("it was not read: %v", err)
				}
			})
		})
	}
}

func TestFlagWinsAndListsAreParted(t *testing.T) {
	t.Setenv("HEDDLE_ENV", `A=x\,y, B,`)
	t.Setenv("HEDDLE_LABEL", "from=variable")
	var env []string
	var labels pairs
	cmd := (&app{}).command(&cobra.Command{Use: "serve"}, func(context.Context, []string) error { return nil })
	cmd.Flags().StringArrayVar(&env, "env", nil, "")
	cmd.Flags().Var(&labels, "label", "(repeatable)")
	cmd.SetArgs([]string{"--label", "only=flag"})
	err := withVariables(cmd).Execute()
	if err != nil || fmt.Sprintf("%q %v", env, labels.values) != `["A=x,y" "B"] map[only:flag]` {
		t.Errorf("%q, %v, %v", env, labels.values, err)
	}
}

func TestBadValueNamesItsVariable(t *testing.T) {
	for _, tc := range []struct{ line, variable, value string }{
		{"controller", "HEDDLE_LOST_AFTER", "soon"},
		{"runner", "HEDDLE_SLOTS", "many"},
		{"runner", "HEDDLE_SLOTS", "5000"},
		{"runner", "HEDDLE_CACHE_SIZE", "20"},
		{"runner", "HEDDLE_FIND_TOOLS", "perhaps"},
		{"runner", "HEDDLE_LABEL", "a=b,c"},
		{"runner", "HEDDLE_JOIN_FILE", "absent"},
		{"runner --join token", "HEDDLE_PASS_ENV", "NOT_SET_ANYWHERE"},
		{"runner --join token", "HEDDLE_TOOL_PATH", "/a:/b"},
	} {
		t.Run(tc.variable, func(t *testing.T) {
			sandbox(t)
			t.Setenv(tc.variable, tc.value)
			status, _, stderr := heddle(t, strings.Fields(tc.line)...)
			if status != exitUsage || !strings.Contains(stderr, tc.variable) {
				t.Errorf("%s: %v: %s", tc.value, status, stderr)
			}
		})
	}
}
