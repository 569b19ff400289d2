// Package words owns how states, counts and failures are put into text, and which
// word a typed one means. State names come from the proto's enums, so there is no
// second vocabulary to keep in step.
package words

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Enum is a generated enum.
type Enum interface {
	~int32
	protoreflect.Enum
}

// Of returns a value's name without its prefix: "timed out" for
// TERMINATION_TIMED_OUT. A value from a later release is its number.
func Of[E Enum](value E) string {
	values := value.Descriptor().Values()
	known := values.ByNumber(value.Number())
	if known == nil {
		return fmt.Sprint(int32(value))
	}
	prefix := strings.TrimSuffix(string(values.ByNumber(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(string(known.Name()), prefix), "_", " "))
}

// All returns the words of every value but the unspecified one.
func All[E Enum]() (names []string) {
	values := E(0).Descriptor().Values()
	for i := 1; i < values.Len(); i++ {
		names = append(names, Dashed(E(values.Get(i).Number())))
	}
	return names
}

// Dashed is Of as one word, the way that people type it: "free-local".
func Dashed[E Enum](value E) string { return strings.ReplaceAll(Of(value), " ", "-") }

// Parse returns the value with this word or this full name, in any letter case
// and whatever space stands around it.
func Parse[E Enum](text string) (E, error) {
	values := E(0).Descriptor().Values()
	text = strings.TrimSpace(text)
	spaced := strings.NewReplacer("-", " ", "_", " ").Replace(text)
	for i := 1; i < values.Len(); i++ {
		value := E(values.Get(i).Number())
		if strings.EqualFold(spaced, Of(value)) || strings.EqualFold(text, string(values.Get(i).Name())) {
			return value, nil
		}
	}
	return 0, fmt.Errorf("%q is not one of %s", text, strings.Join(All[E](), ", "))
}

// Count returns "1 task" or "2 tasks".
func Count[N ~int | ~uint32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// And lists items in a sentence, as in "a, b and c".
func And(items []string) string { return list(items, " and ") }

// Or lists items as a choice, as in "a, b or c".
func Or(items []string) string { return list(items, " or ") }

func list(items []string, beforeLast string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + beforeLast + items[last]
}

// Reason returns the short form of a failure's message, which is its first line.
func Reason(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return line
}

// Pairs returns "a=1 b=2", sorted by key.
func Pairs(pairs map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		parts = append(parts, key+"="+pairs[key])
	}
	return strings.Join(parts, " ")
}

// KindOf names the kind of a token or a member, and tells those of CI jobs from other users'.
func KindOf(holder interface {
	GetKind() heddlev1.CallerKind
	GetCi() bool
}) string {
	if holder.GetCi() {
		return "ci"
	}
	return Of(holder.GetKind())
}

// JoinCommand returns the command that takes a token of this kind.
func JoinCommand(kind heddlev1.CallerKind) string {
	if kind == heddlev1.CallerKind_CALLER_KIND_RUNNER || kind == heddlev1.CallerKind_CALLER_KIND_CONTROLLER {
		return "heddle " + Of(kind) + " --join"
	}
	return "heddle login"
}
