// Package feature says what a runner must be able to do to carry out a task, so
// that no plan key is ignored by a runner that does not know it.
//
// A runner lists its features in its Hello, and the controller leases it no task
// that needs another. Every task needs Baseline and Sandbox, so the first release's
// runners, which list nothing, deliver what they hold and take nothing new.
//
// To add a plan key that runners act on, enter its field in needs. A field counts
// once it is set, so its zero value must mean what runners did before it existed.
package feature

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Baseline stands for the rules that make a success true: scripts fail when a command
// does, a check sees what lands, and a run ends with the final check. The first release
// has none of them, and would report false successes.
const Baseline = "checked-results"

// Sandbox stands for confining a task. Every task needs it, so that none is given to a
// runner that would leave it unconfined without anybody having chosen so.
const Sandbox = "sandbox"

// ModelAPIs stands for speaking to a producer in another API than chat completions.
const ModelAPIs = "model-apis"

// Repositories stands for fetching and delivering, and for working on a workspace that has no path.
const Repositories = "repositories"

// Growth stands for reading the tasks that one plans.
const Growth = "growth"

// SharedFiles stands for letting a task change those, and for merging them.
const SharedFiles = "shared-files"

// Protect stands for failing a task that changes a protected path.
const Protect = "protect"

// Candidates stands for judging among several changes, and for landing the one that wins.
const Candidates = "candidates"

// LogOrder stands for noting how an attempt's logs interleave. No task needs it.
const LogOrder = "log-order"

// table gives the feature that each field of a plan needs, by the field's full name.
type table map[protoreflect.FullName]string

// needs is this build's table. A feature's name never changes once it is released.
var needs = table{
	"heddle.v1.Workspace.history":       "history",
	"heddle.v1.Workspace.include":       "include",
	"heddle.v1.TaskSpec.implied_writes": Baseline,
	"heddle.v1.TaskSpec.inputs":         "inputs",
	"heddle.v1.Workspace.secrets":       Sandbox,
	"heddle.v1.Workspace.sandbox":       Sandbox,
	"heddle.v1.TaskSpec.services":       Sandbox,
	"heddle.v1.TaskSpec.secrets":        Sandbox,
	"heddle.v1.TaskSpec.sandbox":        Sandbox,
	"heddle.v1.Service.run":             Sandbox,
	"heddle.v1.Service.port":            Sandbox,
	"heddle.v1.SecretList.names":        Sandbox,
	"heddle.v1.Sandbox.off":             Sandbox,
	"heddle.v1.Sandbox.read":            Sandbox,
	"heddle.v1.Sandbox.write":           Sandbox,
	"heddle.v1.Sandbox.ports":           Sandbox,
	"heddle.v1.Sandbox.network":         Sandbox,
	"heddle.v1.HostList.hosts":          Sandbox,
	"heddle.v1.TaskSpec.protect":        Protect,
	"heddle.v1.TaskSpec.plans":          Growth,
	"heddle.v1.TaskSpec.candidates":     Candidates,
	"heddle.v1.TaskSpec.pick":           Candidates,
	"heddle.v1.TaskSpec.contestant":     Candidates,
	"heddle.v1.Workspace.shared":        SharedFiles,
	"heddle.v1.SharedPath.path":         SharedFiles,
	"heddle.v1.SharedPath.rule":         SharedFiles,
	"heddle.v1.SharedPath.command":      SharedFiles,
	"heddle.v1.Workspace.repo":          Repositories,
	"heddle.v1.TaskSpec.fetch":          Repositories,
	"heddle.v1.TaskSpec.deliver":        Repositories,
}

// Supported lists the features of this build's runner, by name.
func Supported() []string {
	return sorted(slices.AppendSeq([]string{Baseline, ModelAPIs, LogOrder}, maps.Values(needs)))
}

// OfProducer lists the features that a runner needs to serve a producer.
func OfProducer(p *heddlev1.Producer) []string {
	if roster.APIOf(p) == heddlev1.ModelApi_MODEL_API_CHAT {
		return nil
	}
	return []string{ModelAPIs}
}

// Needs are what the tasks of one plan need.
type Needs struct {
	table table
	// shared are those of the plan itself and its workspace, which every task has.
	shared []string
}

// Of looks at all of a plan but its tasks.
func Of(p *heddlev1.Plan) Needs {
	n := needs.of(p)
	n.shared = append(n.shared, Baseline, Sandbox)
	return n
}

func (t table) of(p *heddlev1.Plan) Needs {
	return Needs{table: t, shared: t.usedBy(p.ProtoReflect())}
}

// Task lists the features that a task of the plan needs, by name.
func (n Needs) Task(task *heddlev1.TaskSpec) []string {
	return sorted(slices.Concat(n.shared, n.table.usedBy(task.ProtoReflect())))
}

// usedBy lists the features of the fields that are set in m at any depth, outside of a plan's tasks.
func (t table) usedBy(m protoreflect.Message) (names []string) {
	if len(t) == 0 {
		return nil
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if name, ok := t[field.FullName()]; ok {
			names = append(names, name)
		}
		if field.Message() != nil && field.FullName() != "heddle.v1.Plan.tasks" {
			for _, element := range elements(field, value) {
				if inner, ok := element.Interface().(protoreflect.Message); ok {
					names = append(names, t.usedBy(inner)...)
				}
			}
		}
		return true
	})
	return names
}

// Missing returns those of the needed features that a runner does not list.
func Missing(needed, listed []string) (missing []string) {
	for _, name := range needed {
		if !slices.Contains(listed, name) {
			missing = append(missing, name)
		}
	}
	return missing
}

// Describe names features in a sentence, as in "the features history and inputs".
func Describe(names []string) string {
	if len(names) == 1 {
		return "the feature " + names[0]
	}
	return "the features " + words.And(names)
}

func sorted(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// elements returns what a field holds: the entries of a list or a map, or else its one value.
func elements(field protoreflect.FieldDescriptor, value protoreflect.Value) (all []protoreflect.Value) {
	switch {
	case field.IsList():
		for i := range value.List().Len() {
			all = append(all, value.List().Get(i))
		}
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool {
			all = append(all, entry)
			return true
		})
	default:
		all = append(all, value)
	}
	return all
}
