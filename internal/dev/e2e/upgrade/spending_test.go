package upgrade

import (
	"math"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhatTheReleasedControllersRunsSpentIsCountedOnce(t *testing.T) {
	t.Parallel()
	server := model.Start(t, model.Steps(model.Say("Done.")))
	site := rig.New(t)
	admin, ada := releasedHost(t, site, "controller"), releasedHost(t, site, "ada")
	controller := admin.StartController("127.0.0.1:0")
	controller.Join(releasedHost(t, site, "build"), controller.Token("runner"))
	ada.Heddle("login", controller.Token("user", "--name", "ada"))
	ada.Heddle("producer", "add", "a", "--model", "acme", "--base-url", server.URL+"/v1", "--price", "2,10")
	ada.Write("heddle.yaml", "name: night\ntasks: [{id: a, prompt: Work., writes: []}, {id: b, needs: a, run: exit 1}]")
	ada.Start("run").Expect(1)
	ada.Start("retry", "last").Expect(1) // It keeps the agent's work, which was paid for once.
	ada.Start("run").Expect(1)

	admin.Upgrade()
	bill := server.Bill(model.Prices{Input: 2, Output: 10})
	for range 2 {
		controller.Signal(syscall.SIGKILL)
		controller.Restart()
		reply := &heddlev1.GetUsageResponse{}
		printed := admin.Heddle("usage", "--json", "--since", "2d", "--by", "owner,model,name")
		rig.Check(t, protojson.Unmarshal([]byte(printed), reply))
		rows := reply.GetRows()
		if bill.Calls != 2 || len(rows) != 1 || !rows[0].GetOwnerFixed() || rows[0].GetName() != "night" ||
			rows[0].GetSpent().GetInputTokens() != bill.Input || math.Abs(reply.GetTotal().GetCostUsd()-bill.USD) > 1e-9 {
			t.Fatalf("the books have %v, and the server %+v", reply, bill)
		}
		rig.Mentions(t, "the model", rows[0].GetModel(), "acme")
	}
}
