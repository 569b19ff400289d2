// Package report owns the Product Quality Report and a run's reservations: what
// was asked, what was delivered, what checked it, who ran it at what cost, and
// what fell short. It also has the phrases about tasks and attempts that all front
// ends share. It does no I/O; its caller fetches what a report is made of.
package report

import (
	"encoding/json"
	"time"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Report is all that the formats show. Its text is as users and models wrote
// it; each format makes it safe.
type Report struct {
	Run         string                       `json:"run"`
	Name        string                       `json:"name"`
	State       Enum[heddlev1.RunState]      `json:"state"`
	Reason      string                       `json:"reason"`
	Objective   string                       `json:"objective"`
	Owner       string                       `json:"owner"`
	Workspace   string                       `json:"workspace"`
	Mode        Enum[heddlev1.WorkspaceMode] `json:"workspace_mode"`
	Profile     string                       `json:"profile"`
	RetryOf     string                       `json:"retry_of"`
	SubmittedAt time.Time                    `json:"submitted_at"`
	// Delivered says where the change was pushed, if it was.
	Delivered string `json:"delivered,omitempty"`
	// AsOf is when the run ended, or else when the report was made.
	AsOf  time.Time `json:"as_of"`
	Usage Usage     `json:"usage"`
	// WholeUsage adds that of the runs that it retries, if they had any.
	WholeUsage   *Usage        `json:"whole_usage,omitempty"`
	Reservations []Reservation `json:"reservations"`
	Tasks        []Task        `json:"tasks"`
	Changes      []Change      `json:"changes"`
	Checks       []Check       `json:"checks"`
	// Models splits Usage up.
	Models []ModelUsage `json:"models"`
	// LowerLevels says which tasks had less than the full sandbox.
	LowerLevels []string `json:"lower_levels,omitempty"`
	// Unreadable says what the controller could not hand over.
	Unreadable []string `json:"unreadable"`
}

// Enum is a state: in JSON its name in the contract, and in text its word.
type Enum[E words.Enum] struct{ Value E }

func (e Enum[E]) String() string { return words.Of(e.Value) }

// MarshalJSON implements json.Marshaler.
func (e Enum[E]) MarshalJSON() ([]byte, error) {
	if known := e.Value.Descriptor().Values().ByNumber(e.Value.Number()); known != nil {
		return json.Marshal(known.Name())
	}
	return json.Marshal(int32(e.Value))
}

func enum[E words.Enum](value E) Enum[E] { return Enum[E]{value} }

// Usage is tokens, and what they cost.
type Usage struct {
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
	// CostUSD is nil when the price is unknown.
	CostUSD *float64 `json:"cost_usd"`
	// Estimated says that some call did not tell what it used.
	Estimated bool `json:"estimated,omitempty"`
}

// Reservation is a shortfall that did not stop the work.
type Reservation struct {
	// Task is empty for the whole run.
	Task       string `json:"task"`
	Concern    string `json:"concern"`
	Suggestion string `json:"suggestion"`
}

// Task is what one task was asked, and what came of it.
type Task struct {
	ID     string                   `json:"id"`
	Kind   Enum[heddlev1.TaskKind]  `json:"kind"`
	State  Enum[heddlev1.TaskState] `json:"state"`
	Reason string                   `json:"reason"`
	Gate   bool                     `json:"gate"`
	// Asked is the prompt, the command or the question, shortened.
	Asked string `json:"asked"`
	Role  string `json:"role"`
	// Tool is empty unless the task is an agent's.
	Tool string `json:"tool"`
	// Parent is the group or the planning task that it has come from.
	Parent string `json:"parent,omitempty"`
	// Contest says what it has to do with candidates.
	Contest string `json:"contest,omitempty"`
	// KeptFrom is the earlier run that did, and paid for, the work.
	KeptFrom string `json:"kept_from"`
	// Unchanged is why its agent changed nothing, and LeftOut lists what it made that does not land.
	Unchanged string `json:"unchanged,omitempty"`
	LeftOut   string `json:"left_out,omitempty"`
	// Question is its agent's, while that waits. Messages are what people have said to it.
	Question string    `json:"question,omitempty"`
	Messages []Message `json:"messages,omitempty"`
	// SecondChance is what its agent was told to put right.
	SecondChance string `json:"second_chance,omitempty"`
	// Answer is that of the latest attempt, shortened.
	Answer    string     `json:"answer"`
	Artifacts []Artifact `json:"artifacts"`
	Attempts  []Attempt  `json:"attempts"`
}

// Artifact is a file that a task declared.
type Artifact struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Attempt is who worked on a task once.
type Attempt struct {
	Number   uint32                      `json:"number"`
	Round    uint32                      `json:"round"`
	Runner   string                      `json:"runner"`
	Producer string                      `json:"producer"`
	Seconds  float64                     `json:"seconds"`
	Failure  string                      `json:"failure"`
	Sandbox  Enum[heddlev1.SandboxLevel] `json:"sandbox"`
	// Merges says that it only merged the change of the one before.
	Merges bool `json:"merges,omitempty"`
	// Continued says that its agent went on in an earlier conversation, and NotContinued why it could not.
	Continued    bool   `json:"continued,omitempty"`
	NotContinued string `json:"not_continued,omitempty"`
	// Reached and Refused are the hosts that it connected to, and was kept from. HostsOmitted counts any more.
	Reached      []string `json:"reached,omitempty"`
	Refused      []string `json:"refused,omitempty"`
	HostsOmitted uint32   `json:"hosts_omitted,omitempty"`
	// Models has one entry for an agent, and one for each seat of a panel.
	Models []Model `json:"models"`
	Skills []Skill `json:"skills"`
}

// Model keeps apart what was asked for, what that became, and what is known to have run.
type Model struct {
	Requested string                  `json:"requested"`
	Resolved  string                  `json:"resolved"`
	Ran       string                  `json:"ran"`
	Evidence  Enum[heddlev1.Evidence] `json:"evidence"`
	Usage     Usage                   `json:"usage"`
	// Producer is set for a vote, since each in a panel has its own.
	Producer string `json:"producer,omitempty"`
}

// Skill is one that an agent loaded.
type Skill struct {
	Name    string `json:"name"`
	SHA256  string `json:"sha256"`
	Project bool   `json:"project"`
}

// Change is what the run as a whole did to one path.
type Change struct {
	// Path is quoted where it is not plain text.
	Path    string   `json:"path"`
	Added   bool     `json:"added"`
	Deleted bool     `json:"deleted"`
	Tasks   []string `json:"tasks"`
}

// CheckKind is what does the checking.
type CheckKind string

// The kinds of check.
const (
	CheckVerify   CheckKind = "verify"
	CheckCommand  CheckKind = "command"
	CheckGate     CheckKind = "gate"
	CheckApproval CheckKind = "approval"
	CheckFinal    CheckKind = "final check"
	CheckBaseline CheckKind = "baseline"
)

// Check is a task's verify, or a task that judges others.
type Check struct {
	Task string    `json:"task"`
	Kind CheckKind `json:"kind"`
	// What is the command, the prompt or the question, shortened.
	What string `json:"what"`
	// Needs are the tasks that it directly covers.
	Needs []string `json:"needs"`
	// Results is empty for a check that has not come to an end.
	Results []Result `json:"results"`
}

// Result is how a check ended in one attempt.
type Result struct {
	Attempt uint32                 `json:"attempt"`
	Round   uint32                 `json:"round"`
	Verdict Enum[heddlev1.Verdict] `json:"verdict"`
	// By is the person, the model, a panel's models with their votes, or the runner.
	By string `json:"by"`
	// Said is the person's comment, the agent's findings or the failure, shortened.
	Said string `json:"said"`
}

// ModelUsage is what one model used in this run.
type ModelUsage struct {
	Model    string `json:"model"`
	Attempts int    `json:"attempts"`
	Usage    Usage  `json:"usage"`
}
