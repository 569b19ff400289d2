package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The flag types here refuse a bad value while the command line is parsed, so
// before anything starts.

// count is a whole number above zero.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }
func (c *count) Type() string   { return "N" }

func (c *count) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return fmt.Errorf("must be a whole number from 1 to %d", math.MaxInt32)
	}
	*c = count(n)
	return nil
}

// period is a duration above zero. As in a plan, a plain number is seconds.
type period time.Duration

func (p *period) Type() string { return "D" }

func (p *period) String() string {
	if *p == 0 {
		return ""
	}
	return time.Duration(*p).String()
}

func (p *period) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d <= 0 {
		return errors.New("must be a time above zero, such as 90s, 10m or 24h")
	}
	*p = period(d)
	return nil
}

// size is a number of bytes above zero.
type size int64

func (s *size) String() string { return humanize.IBytes(uint64(*s)) }
func (s *size) Type() string   { return "SIZE" }

// Set wants a unit, since whoever writes 20 does not mean bytes.
func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 || !strings.ContainsFunc(text, unicode.IsLetter) {
		return errors.New("must be a size above zero with its unit, such as 500MB or 20GiB")
	}
	*s = size(n)
	return nil
}

// word is text that is not empty. A shell variable that was not set would
// otherwise quietly turn the flag off.
type word string

func (w *word) String() string { return string(*w) }
func (w *word) Type() string   { return "TEXT" }

func (w *word) Set(text string) error {
	if text == "" || !utf8.ValidString(text) {
		return errors.New("must be UTF-8 text, and not empty")
	}
	*w = word(text)
	return nil
}

// pairs collects KEY=VALUE flags. A value is taken whole, commas and all.
type pairs struct {
	values map[string]string
	// bareKeys allows a KEY alone.
	bareKeys bool
}

func (p *pairs) String() string { return "" }
func (p *pairs) Type() string   { return "KEY=VALUE" }

func (p *pairs) Set(text string) error {
	key, value, found := strings.Cut(text, "=")
	if key == "" || !found && !p.bareKeys {
		return errors.New("must have the form KEY=VALUE")
	}
	if p.values == nil {
		p.values = map[string]string{}
	}
	p.values[key] = value
	return nil
}

// choice is a value of a proto enum.
type choice[E words.Enum] struct{ value E }

func (c *choice[E]) Type() string { return strings.Join(words.All[E](), "|") }

func (c *choice[E]) String() string {
	if c.value == 0 {
		return ""
	}
	return words.Of(c.value)
}

func (c *choice[E]) Set(text string) (err error) {
	c.value, err = words.Parse[E](text)
	return err
}

const day = 24 * time.Hour

// age is a period that may also be zero, or whole days.
type age time.Duration

func (a *age) Type() string { return "D" }

func (a *age) String() string {
	switch d := time.Duration(*a); {
	case d == 0:
		return ""
	case d%day == 0:
		return strconv.Itoa(int(d/day)) + "d"
	default:
		return d.String()
	}
}

func (a *age) Set(text string) error {
	number, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(number, 10, 16); err == nil && inDays {
		*a = age(time.Duration(days) * day)
		return nil
	}
	// A plain number is seconds elsewhere, and would here be meant as days.
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return errors.New("must be a time with its unit, such as 12h or 30d, or 0")
	}
	*a = age(d)
	return nil
}

// oneOf is a flag that takes one of a few words, and starts as the first.
type oneOf struct {
	words []string
	value string
}

func (o *oneOf) Type() string   { return strings.Join(o.words, "|") }
func (o *oneOf) String() string { return cmp.Or(o.value, o.words[0]) }

func (o *oneOf) Set(text string) error {
	o.value = strings.ToLower(text)
	if !slices.Contains(o.words, o.value) {
		return errors.New("must be one of " + strings.Join(o.words, ", "))
	}
	return nil
}

// pullRequestFlag is nil until it is given, since "none" overrides a plan too.
type pullRequestFlag struct{ mode *heddlev1.PullRequestMode }

func (f *pullRequestFlag) Type() string   { return "draft|ready|none" }
func (f *pullRequestFlag) String() string { return "" }

func (f *pullRequestFlag) Set(text string) error {
	mode, err := plan.ParsePullRequest(text)
	f.mode = &mode
	return err
}

// readText reads a file that a flag names.
func readText(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return textfile.Read(name, file)
}
