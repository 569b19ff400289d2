package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// rivalFlag annotates a flag with another that says the same thing. If that one
// is on the command line, this one's variable is not read.
const rivalFlag = "rival"

func variableOf(flag *pflag.Flag) string {
	return "HEDDLE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// withVariables gives each flag that cmd has by now an environment variable.
func withVariables(cmd *cobra.Command) *cobra.Command {
	var flags, taken []*pflag.Flag
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Usage += " [$" + variableOf(flag) + "]"
		flags = append(flags, flag)
	})
	cmd.Long += `

Each flag has the variable shown beside it, which counts if it is not empty and
the flag is not given. Commas part the values of a repeatable flag; \, is a comma.`
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		taken = slices.DeleteFunc(slices.Clone(flags), func(flag *pflag.Flag) bool {
			return flag.Changed || os.Getenv(variableOf(flag)) == "" ||
				slices.ContainsFunc(flag.Annotations[rivalFlag], cmd.Flags().Changed)
		})
		for _, flag := range taken {
			for _, value := range valuesOf(flag) {
				if err := flag.Value.Set(value); err != nil {
					return fmt.Errorf("%s, which stands for --%s: %w", variableOf(flag), flag.Name, err)
				}
			}
			flag.Changed = true
		}
		return nil
	}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return nameVariables(run(cmd, args), taken) }
	return cmd
}

func valuesOf(flag *pflag.Flag) []string {
	text := os.Getenv(variableOf(flag))
	if _, isList := flag.Value.(pflag.SliceValue); !isList && !strings.Contains(flag.Usage, "repeatable") {
		return []string{text}
	}
	return words.SplitList(text)
}

// nameVariables adds to an error that speaks of a flag, or of its value, the
// variable that it came from.
func nameVariables(err error, taken []*pflag.Flag) error {
	// A shorter value, such as a number, may be in the message by chance.
	const telling = 4
	for _, flag := range taken {
		if err == nil {
			break
		}
		value := os.Getenv(variableOf(flag))
		named := regexp.MustCompile(`--` + regexp.QuoteMeta(flag.Name) + `($|[^\w-])`).MatchString(err.Error())
		if named || len(value) >= telling && strings.Contains(err.Error(), value) {
			err = fmt.Errorf("%w (--%s comes from %s)", err, flag.Name, variableOf(flag))
		}
	}
	return err
}
