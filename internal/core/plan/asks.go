package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The keys by which a plan asks for more than the default sandbox gives.
const (
	AskOff     = "sandbox"
	AskRead    = "sandbox.read"
	AskWrite   = "sandbox.write"
	AskPorts   = "sandbox.ports"
	AskSecrets = "secrets"
	// AskWrites is for an absolute entry of `writes`.
	AskWrites = "writes"
	// AskDirect has the folder of a direct workspace as its value.
	AskDirect = "direct"
	// AskRepo and AskDeliver have a repository's URL as their value. They are for RepoAsks alone.
	AskRepo    = "repo"
	AskDeliver = "deliver"
)

// Ask is one thing that a task may do beyond the default. What only narrows the
// default, as sandbox.network and an empty `secrets` do, is none.
type Ask struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Setup says that it is for the workspace's setup alone.
	Setup bool `json:"setup,omitempty"`
}

// String is near to what the plan says, as in "sandbox.ports: 5432".
func (a Ask) String() string {
	switch {
	case a.Key == AskDirect:
		return "a direct workspace: " + a.Value
	case a.Setup:
		return "workspace." + a.Key + ": " + a.Value
	}
	return a.Key + ": " + a.Value
}

// Asks lists all that an attempt of a task asks for, its workspace's part first.
func Asks(workspace *heddlev1.Workspace, task *heddlev1.TaskSpec) []Ask {
	if KindOfWork(task) == heddlev1.TaskKind_TASK_KIND_APPROVAL || RepoOf(task) != "" {
		return nil
	}
	return slices.Concat(workspaceAsks(workspace), taskAsks(task))
}

func workspaceAsks(workspace *heddlev1.Workspace) []Ask {
	asks := accessAsks(workspace.GetSandbox(), workspace.GetSecrets())
	for i := range asks {
		asks[i].Setup = true
	}
	if workspace.GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT {
		asks = append(asks, Ask{Key: AskDirect, Value: workspace.GetPath()})
	}
	return asks
}

func taskAsks(task *heddlev1.TaskSpec) []Ask {
	_, absolute := scope.Scope(task.GetWrites()).Split()
	return append(accessAsks(task.GetSandbox(), task.GetSecrets()), asksOf(AskWrites, absolute)...)
}

func accessAsks(sandbox *heddlev1.Sandbox, secrets *heddlev1.SecretList) (asks []Ask) {
	if sandbox.GetOff() {
		asks = append(asks, Ask{Key: AskOff, Value: "off"})
	}
	asks = append(asks, asksOf(AskRead, sandbox.GetRead())...)
	asks = append(asks, asksOf(AskWrite, sandbox.GetWrite())...)
	for _, port := range sandbox.GetPorts() {
		asks = append(asks, Ask{Key: AskPorts, Value: strconv.Itoa(int(port))})
	}
	return append(asks, asksOf(AskSecrets, secrets.GetNames())...)
}

func asksOf(key string, values []string) (asks []Ask) {
	for _, value := range values {
		asks = append(asks, Ask{Key: key, Value: value})
	}
	return asks
}

// Asked is an Ask with the tasks that make it. One of the workspace has none.
type Asked struct {
	Ask
	Tasks []string `json:"tasks,omitempty"`
}

// AskedBy lists what a plan asks for, each thing once and in the plan's order.
func AskedBy(p *heddlev1.Plan) (all []Asked) {
	for _, ask := range workspaceAsks(p.GetWorkspace()) {
		all = append(all, Asked{Ask: ask})
	}
	index := map[Ask]int{}
	for _, task := range p.GetTasks() {
		for _, ask := range taskAsks(task) {
			i, known := index[ask]
			if !known {
				i = len(all)
				index[ask] = i
				all = append(all, Asked{Ask: ask})
			}
			all[i].Tasks = append(all[i].Tasks, task.GetId())
		}
	}
	return all
}

// RepoAsks lists what a plan has a runner do with its git credentials. No task does that, so
// no sandbox refuses it.
func RepoAsks(p *heddlev1.Plan) (all []Asked) {
	if url := p.GetWorkspace().GetRepo(); url != "" {
		all = append(all, Asked{Ask: Ask{Key: AskRepo, Value: url}})
	}
	if d := p.GetDeliver(); d != nil {
		all = append(all, Asked{Ask: Ask{Key: AskDeliver, Value: d.GetRepo()}})
	}
	return all
}

// SandboxNeed is what a task needs of a runner's sandbox. Equal needs compare equal.
type SandboxNeed struct {
	// beyond names the keys of its Asks.
	beyond string
	// agent says that an agent is to be confined, and network that some hosts are to be kept from it.
	agent, network bool
}

// SandboxNeedOf returns what an attempt of a task needs.
func SandboxNeedOf(workspace *heddlev1.Workspace, task *heddlev1.TaskSpec) SandboxNeed {
	if RepoOf(task) != "" {
		return SandboxNeed{} // The runner does it itself.
	}
	var keys []string
	for _, ask := range Asks(workspace, task) {
		keys = append(keys, ask.kind())
	}
	return SandboxNeed{
		beyond:  strings.Join(slices.Compact(keys), ", "),
		agent:   task.GetPrompt() != "" && !task.GetSandbox().GetOff(),
		network: narrowsNetwork(workspace, task),
	}
}

// kind describes an Ask without its value.
func (a Ask) kind() string {
	switch {
	case a.Key == AskOff:
		return a.String()
	case a.Key == AskWrites:
		return "an absolute path in writes"
	case a.Key == AskDirect:
		return "a direct workspace"
	case a.Setup:
		return "workspace." + a.Key
	}
	return a.Key
}

func narrowsNetwork(workspace *heddlev1.Workspace, task *heddlev1.TaskSpec) bool {
	return task.GetSandbox().GetNetwork() != nil || workspace.GetSandbox().GetNetwork() != nil
}

// Refusal says why a runner with this sandbox must not take the task, or is nil.
func (n SandboxNeed) Refusal(runner *heddlev1.RunnerSandbox) error {
	const choice = "`heddle doctor` there gives the step to one, or you can choose `--sandbox off`"
	level := runner.GetLevel()
	unconfined := level == heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE
	switch mode := runner.GetMode(); {
	case mode == heddlev1.SandboxMode_SANDBOX_MODE_OFF:
		return nil
	case mode == heddlev1.SandboxMode_SANDBOX_MODE_STRICT && n.beyond != "":
		return fmt.Errorf("its sandbox is strict, and the task asks for more than the default: %s", n.beyond)
	case n.agent && unconfined:
		return errors.New("its machine has no sandbox, which an agent needs; " + choice)
	case n.network && (unconfined || level == heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES):
		return errors.New("its machine has no full sandbox, which sandbox.network needs; " + choice)
	}
	return nil
}
