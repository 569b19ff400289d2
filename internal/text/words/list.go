package words

import "strings"

// SplitList returns the values in a variable that stands for a repeatable flag. Commas part
// them, and \, is a comma.
func SplitList(text string) (values []string) {
	// No variable can hold a NUL.
	for value := range strings.SplitSeq(strings.ReplaceAll(text, `\,`, "\x00"), ",") {
		if value = strings.TrimSpace(value); value != "" {
			values = append(values, strings.ReplaceAll(value, "\x00", ","))
		}
	}
	return values
}
