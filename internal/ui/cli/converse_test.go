package cli

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func servedBy(name string, server *model.Server) producer.WithKey {
	return producer.WithKey{Producer: &heddlev1.Producer{Name: name, Model: "m", BaseUrl: server.URL + "/v1"}}
}

func TestTheNextProducerTakesOverAConversation(t *testing.T) {
	failingAt := func(word, answer string) *model.Server {
		return model.Start(t, func(_ context.Context, r model.Request) model.Reply {
			if strings.Contains(r.Prompt, word) {
				return model.Refuse(http.StatusUnauthorized, "no credit")
			}
			return model.Say(answer)
		})
	}
	first := failingAt("Shorter", "A long plan.")
	second := failingAt("Again", "A short plan.")
	var shown strings.Builder
	a := &app{err: show.Screen{Writer: &shown}}
	talk := a.converseWith([]producer.WithKey{servedBy("big", first), servedBy("small", second)}, withoutTools)
	defer talk.close()
	for _, turn := range [][2]string{{"Plan it.", "A long plan."}, {"Shorter.", "A short plan."}} {
		if got, err := talk.ask(t.Context(), turn[0]); got != turn[1] || err != nil {
			t.Fatalf("%s gave %q, %v", turn[0], got, err)
		}
	}
	for _, said := range []string{"Plan it.", "A long plan.", "Shorter."} {
		if heard := second.Requests()[0].Prompt; !strings.Contains(heard, said) {
			t.Errorf("the second producer did not hear %q in:\n%s", said, heard)
		}
	}
	if !strings.Contains(shown.String(), "no credit\nGoing on with small (m).") {
		t.Errorf("the user was told:\n%s", &shown)
	}
	if _, err := talk.ask(t.Context(), "Again."); err == nil || !strings.HasPrefix(err.Error(), "producer small at ") {
		t.Errorf("with none left, got %v", err)
	}
}
