package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/library"
)

// skill-model sets $MODEL_URL to a model that writes the skill "knots" once it
// knows of the bowline. Given a task, it loads and drops that skill, and answers
// with its prompt and with what it could read before and after the drop.
func startSkillModel(ts *testscript.TestScript, _ []string) {
	server := model.Start(ts.Value(clusterKey{}).(*cluster).t.(testing.TB), func(ctx context.Context, r model.Request) model.Reply {
		remembers := strings.Contains(strings.Join(r.Results, ""), "bight")
		switch {
		case len(r.Tools) > 0 && len(r.Results) == 1 && !remembers:
			return model.Say("The skill did not load: " + r.Results[0])
		case len(r.Tools) > 0:
			return model.Steps(model.Call("load_skill", `{"name": "knots"}`), model.Call("drop_skill", `{"name": "knots"}`),
				model.Say(fmt.Sprint(r.Prompt, "\nAfter the drop I remember it: ", remembers)))(ctx, r)
		case strings.Contains(r.Prompt, "bowline"):
			return model.Say("```\n---\nname: knots\ndescription: Tie a bowline.\n---\nStart with a bight.\n```")
		}
		return model.Say("Which knot?")
	})
	ts.Setenv("MODEL_URL", server.URL+"/v1")
}

// skill-race PATH adds the skill at PATH, while the starter skills get
// in between the listing of the library and the write. It prints the error.
func raceSkillWrite(ts *testscript.TestScript, args []string) {
	ctx := context.Background()
	conn, err := caller.Locate(caller.Options{Home: ts.Getenv("HEDDLE_HOME"), Token: ts.Getenv("TOKEN"), NeverStart: true})
	ts.Check(err)
	defer conn.Close()
	ts.Check(conn.Connect(ctx))
	fmt.Fprintln(ts.Stdout(), library.Add(ctx, conn, func(yield func(skills.Found) bool) {
		_, err := library.AddStarters(ctx, conn)
		ts.Check(err)
		skills.Walk(skills.Source{FS: os.DirFS(ts.MkAbs(".")), Start: args[0]})(yield)
	}, true, func(skills.Found, library.Outcome) {}))
}
