package cli

import (
	"bufio"
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/producer"
)

func skillText(name, body string) string {
	return "---\nname: " + name + "\ndescription: Tie a rope.\n---\n" + body + "\n"
}

func TestASkillIsWrittenInConversation(t *testing.T) {
	for _, tc := range []struct {
		name, stdin string
		replies     []string
		// heard is part of what the model was told, and want of the saved body or the error.
		heard, want string
	}{
		{"a question, a fault and a change", "The bowline\nShorter\n\n",
			[]string{
				"Which knot?", skillText("Knots", "Long."), skillText("knots", "Long."), skillText("knots", "Short."),
			}, "SKILL.md:2: ", "Short."},
		{"nobody answers", "", []string{"Which knot?", skillText("knots", "Any.")}, noQuestions, "Any."},
		{
			"the folder is taken", "yes\n", []string{skillText("taken", "Old."), skillText("knots", "New.")},
			"taken is taken", "New.",
		},
		{"declined", "no\n", []string{skillText("knots", "Any.")}, "boats", "nothing was saved"},
		{"never valid", "", []string{skillText("Knots", "Any.")}, "lowercase letters", "no valid skill in 4 tries"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			sandbox(t)
			if err := os.Mkdir("taken", 0o700); err != nil {
				t.Fatal(err)
			}
			write(t, "taken/SKILL.md", "mine")
			var turn atomic.Int32
			server := model.Start(t, func(context.Context, model.Request) model.Reply {
				return model.Say(tc.replies[min(int(turn.Add(1)), len(tc.replies))-1])
			})
			var shown strings.Builder
			s := &skillAuthor{
				app:     &app{err: show.Screen{Writer: &shown}},
				about:   "boats",
				answers: bufio.NewReader(strings.NewReader(tc.stdin)),
			}
			s.talk = s.converseWith([]producer.WithKey{servedBy("m", server)}, withoutTools)
			bundle, err := s.converse(t.Context())
			s.talk.close()
			if !strings.Contains(shown.String(), "The model used ") {
				t.Errorf("the cost is not in:\n%s", &shown)
			}
			got := bundle.GetBody()
			if err != nil {
				got = err.Error()
			}
			requests := server.Requests()
			if heard := requests[len(requests)-1].Prompt; !strings.Contains(got, tc.want) ||
				!strings.Contains(heard, tc.heard) {
				t.Errorf("got %q, want %q; the model heard:\n%s", got, tc.want, heard)
			}
		})
	}
}
