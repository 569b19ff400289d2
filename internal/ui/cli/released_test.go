package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

var writeReleased = flag.Bool("write-released", false, "rewrite testdata/released.txt")

// surface has a line for each command with its arguments, and for each flag with its default.
func surface() (lines []string) {
	for _, cmd := range commandsBelow(new(app).root()) {
		lines = append(lines, strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		cmd.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("%s --%s=%s", cmd.CommandPath(), f.Name, f.DefValue))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		})
	}
	return lines
}

func TestWhatWasReleasedIsStillThere(t *testing.T) {
	const file = "testdata/released.txt"
	now := surface()
	if *writeReleased {
		write(t, file, strings.Join(now, "\n")+"\n")
	}
	released, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.SplitSeq(strings.TrimSpace(string(released)), "\n") {
		// An argument may become optional.
		accepts := func(current string) bool {
			return current == line || strings.NewReplacer("[", "", "]", "").Replace(current) == line
		}
		if !slices.ContainsFunc(now, accepts) {
			t.Errorf("%q has changed or gone, and users' scripts depend on it", line)
		}
	}
}

func TestEveryCommandThatShowsSomethingTakesJSON(t *testing.T) {
	silent := strings.Split("init,checkout,login,logout,setup,controller,runner,task release,producer "+
		"remove,producer import,producer key,cluster remove,cluster recover", ",")
	ownFormat := []string{"draft", "mcp", "completion", "help"}
	for _, cmd := range commandsBelow(new(app).root()) {
		name := strings.TrimPrefix(cmd.CommandPath(), "heddle ")
		isGroup := cmd.HasSubCommands()
		if cmd.NonInheritedFlags().Lookup("json") == nil && !isGroup &&
			!slices.Contains(slices.Concat(silent, ownFormat), name) {
			t.Errorf("%s takes no --json", name)
		}
	}
}
