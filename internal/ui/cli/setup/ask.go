package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"charm.land/huh/v2"
	"golang.org/x/term"

	"github.com/heddle-run/heddle/internal/base/abandon"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
)

// maxListHeight is how many lines a list takes before it scrolls.
const maxListHeight = 16

// ReadHidden reads a line that the terminal does not show. The terminal shows
// typing again afterwards, even after Ctrl-C.
func ReadHidden(ctx context.Context, terminal *os.File, out io.Writer, prompt string) (string, error) {
	fd := int(terminal.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }() // It fails only for a terminal that is gone.
	line, err := abandon.IfEnded(ctx, func() (string, error) {
		return term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{terminal, out}, "").ReadPassword(prompt + " ")
	})
	if err != nil {
		fmt.Fprint(out, "\r\n")
	}
	if errors.Is(err, io.EOF) {
		err = context.Canceled // Ctrl-C or Ctrl-D.
	}
	return strings.TrimSpace(line), err
}

// untilEOF ends the goroutine that reads past its end. In accessible mode huh
// takes the end of input for an answer, and would take it again for ever.
type untilEOF struct{ io.Reader }

func (r untilEOF) Read(data []byte) (int, error) {
	n, err := r.Reader.Read(data)
	if err != nil {
		runtime.Goexit()
	}
	return n, nil
}

// asker puts one question at a time. Leaving one is context.Canceled.
type asker struct {
	in         *os.File
	out        show.Screen
	accessible bool
}

func newAsker(in *os.File, out show.Screen) asker {
	return asker{
		in, out, os.Getenv("TERM") == "dumb" || !slices.Contains([]string{"", "0", "false"}, os.Getenv("ACCESSIBLE")),
	}
}

func (a asker) ask(ctx context.Context, field huh.Field) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	form := huh.NewForm(huh.NewGroup(field)).WithOutput(a.out.Writer).WithAccessible(a.accessible)
	if a.accessible {
		form = form.WithTheme(huh.ThemeFunc(huh.ThemeBase)).WithInput(untilEOF{a.in})
		_, err := abandon.IfEnded(ctx, func() (struct{}, error) { return struct{}{}, form.Run() })
		return err
	}
	err := form.WithInput(a.in).RunWithContext(ctx)
	if errors.Is(err, huh.ErrUserAborted) || ctx.Err() != nil {
		return context.Canceled
	}
	return err
}

// option is a line of a menu, and what choosing it does.
type option struct {
	label string
	then  func() error
}

func (a asker) menu(ctx context.Context, title string, options ...option) error {
	lines := make([]huh.Option[int], len(options))
	chosen := 0
	for i, o := range options {
		lines[i] = huh.NewOption(plain.Line(o.label), i)
	}
	field := huh.NewSelect[int]().Title(plain.Line(title)).Options(lines...).Value(&chosen)
	if len(options) >= maxListHeight {
		field.Height(maxListHeight)
	}
	if err := a.ask(ctx, field); err != nil {
		return err
	}
	return options[chosen].then()
}

// text asks until check accepts. Nothing typed is the empty answer, and is not checked.
func (a asker) text(ctx context.Context, title string, check func(string) error) (answer string, err error) {
	err = a.ask(ctx, huh.NewInput().Title(plain.Line(title)).Value(&answer).Validate(func(typed string) error {
		typed = strings.TrimSpace(typed)
		if typed == "" {
			return nil
		}
		return check(typed)
	}))
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(answer), nil
}

func (a asker) secret(ctx context.Context, title string) (answer string, err error) {
	if a.accessible {
		// huh would leave the terminal without echo after Ctrl-C.
		return ReadHidden(ctx, a.in, a.out, title)
	}
	err = a.ask(ctx, huh.NewInput().Title(title).EchoMode(huh.EchoModePassword).Value(&answer))
	return strings.TrimSpace(answer), err
}

func (a asker) confirm(ctx context.Context, title string) (bool, error) {
	yes := true
	if err := a.ask(ctx, huh.NewConfirm().Title(plain.Line(title)).Value(&yes)); err != nil {
		return false, err
	}
	return yes, nil
}

// several starts from chosen, and takes no empty choice unless that was empty.
func (a asker) several(ctx context.Context, title string, all, chosen []string) ([]string, error) {
	answer := slices.Clone(chosen)
	field := huh.NewMultiSelect[string]().Title(title).Options(huh.NewOptions(all...)...).
		Value(&answer).Height(len(all) + 2)
	err := a.ask(ctx, field.Validate(func(picked []string) error {
		if len(picked) == 0 && len(chosen) > 0 {
			return errors.New("choose at least one")
		}
		return nil
	}))
	if err != nil {
		return nil, err
	}
	return answer, nil
}
