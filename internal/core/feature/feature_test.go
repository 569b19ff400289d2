package feature

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// released are the fields that runners knew before they listed features. Never add to them.
var released = map[protoreflect.Name]string{
	"Plan":      `name objective max_parallel workspace tasks profile budget warnings in_place`,
	"Workspace": `mode path setup cache setup_inputs`,
	"TaskSpec": `id run prompt approval tool model needs after writes scratch gate runs_on env artifacts verify
		timeout idle_timeout queue_timeout max_retries allow_failure role route launch_command
		read_only abort_on_failure rework panel fallback reservations skills strengths`,
	"Route":         `record choice source pinned role_model`,
	"Routing":       `mode profile role complexity requested adjustments resolved ran`,
	"Complexity":    `tier points criteria depth derived`,
	"ModelChoice":   `tier model`,
	"Adjustment":    `kind from to`,
	"ResolvedModel": `tier model source passed_over other_matches gateway_reply`,
	"RanModel":      `model evidence`,
	"Reservation":   `task concern suggestion`,
	"Profile":       `name aliases tiers gateway_modes min_models_required`,
	"Budget":        `usd tokens`,
}

// controllerOnly are the newer fields that no runner has to act on, by message.
var controllerOnly = map[protoreflect.Name]string{
	"TaskSpec": `no_recheck for_each parent answer_timeout by_hand approvers`, "ForEach": `from needs after pairs_with`,
	"RanModel": `served_by`, "Plan": `deliver`, "Workspace": `ref`,
}

// withTheirTask are the fields that reach a runner only inside one that needs a feature.
var withTheirTask = map[protoreflect.Name]string{
	"Fetch":      `repo ref folder source tools`,
	"PlanSource": `path text vars issue issue_text needs_budget`,
	"Delivery":   `branch pull_request rounds repo base`,
	"Candidate":  `model route`,
	"Contestant": `of candidate`,
}

// fieldsOf lists the fields of one of our messages, at any depth.
func fieldsOf(
	message protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool,
) (all []protoreflect.FieldDescriptor) {
	if message == nil || seen[message.FullName()] || message.ParentFile().Package() != "heddle.v1" {
		return nil
	}
	seen[message.FullName()] = true
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if !message.IsMapEntry() {
			all = append(all, field)
		}
		all = append(all, fieldsOf(field.Message(), seen)...)
	}
	return all
}

func TestEveryFieldOfAPlanIsClassed(t *testing.T) {
	unseen := maps.Clone(needs)
	for _, field := range fieldsOf((&heddlev1.Plan{}).ProtoReflect().Descriptor(), map[protoreflect.FullName]bool{}) {
		classes := 0
		for _, class := range []map[protoreflect.Name]string{released, controllerOnly, withTheirTask} {
			if slices.Contains(strings.Fields(class[field.Parent().Name()]), string(field.Name())) {
				classes++
			}
		}
		if needs[field.FullName()] != "" {
			classes++
		}
		if classes != 1 {
			t.Errorf("%s is in %d classes; enter it in needs if a runner acts on it, and else in controllerOnly",
				field.FullName(), classes)
		}
		delete(unseen, field.FullName())
	}
	if len(unseen) > 0 {
		t.Errorf("these name no field of a plan: %v", unseen)
	}
}

func TestWhatATaskNeeds(t *testing.T) {
	pretend := table{
		"heddle.v1.Workspace.setup":   "setup",
		"heddle.v1.Workspace.cache":   "setup",
		"heddle.v1.TaskSpec.verify":   "verify",
		"heddle.v1.ModelChoice.model": "model",
	}
	bare, verified := &heddlev1.TaskSpec{Id: "bare"}, &heddlev1.TaskSpec{Verify: "true"}
	routed := &heddlev1.TaskSpec{Route: &heddlev1.Route{Choice: &heddlev1.ModelChoice{Model: "m"}}}
	prepared := &heddlev1.Workspace{Setup: "make", Cache: []string{"out"}}
	for _, tc := range []struct {
		name      string
		workspace *heddlev1.Workspace
		task      *heddlev1.TaskSpec
		want      string
	}{
		{"nothing of another task's", &heddlev1.Workspace{Path: "/p"}, bare, ""},
		{"its own", nil, verified, "verify"},
		{"that of a field further in", nil, routed, "model"},
		{"the workspace's too, each once", prepared, verified, "setup verify"},
	} {
		p := &heddlev1.Plan{Workspace: tc.workspace, Tasks: []*heddlev1.TaskSpec{bare, verified, routed}}
		if got := strings.Join(pretend.of(p).Task(tc.task), " "); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestPlanOfANewerReleaseIsNotKnown(t *testing.T) {
	newer := protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1)
	for want, change := range map[string]func(*heddlev1.Plan){
		"<nil>":                  func(*heddlev1.Plan) {},
		"field 999 of Plan":      func(p *heddlev1.Plan) { p.ProtoReflect().SetUnknown(newer) },
		"field 999 of Workspace": func(p *heddlev1.Plan) { p.GetWorkspace().ProtoReflect().SetUnknown(newer) },
		"field 999 of TaskSpec":  func(p *heddlev1.Plan) { p.GetTasks()[1].ProtoReflect().SetUnknown(newer) },
		"999 for mode":           func(p *heddlev1.Plan) { p.Workspace.Mode = 999 },
	} {
		p := &heddlev1.Plan{
			Workspace: &heddlev1.Workspace{}, Tasks: []*heddlev1.TaskSpec{{Env: map[string]string{"A": "b"}}, {}},
		}
		change(p)
		if err := CheckKnown(p); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
