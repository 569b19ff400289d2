// Package agent owns putting a prompt to an agent: which model it gets, how its tool
// is launched, and what its answer, or those of a panel, come to.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/meter"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/producers"
)

// maxConcern is how many characters of a tool's reservation are kept.
const maxConcern = 1000

var errToolAborted = errors.New("stopped by its adapter")

// Agent does the work of one attempt.
type Agent struct {
	Lease    *heddlev1.Lease
	Tool     Tool
	Models   Models
	Roster   *producers.Roster
	Launcher *launch.Launcher
	// Withheld are the runner's variables that the task does not get. Its tool's login may be among them.
	Withheld []string
	// Included are the secrets in the workspace's included files.
	Included []mask.Secret
	// AllowPrivateFetch lets the built-in producer fetch from private addresses.
	AllowPrivateFetch bool
	Account           Account
	// Tally is the same for all the Agents of an attempt.
	Tally *Tally
	// Launching is called each time that nothing more stands between the tool and its prompt.
	Launching func()
	// Thread is nil for a task that holds no conversation.
	Thread *Thread
	// Calls is nil unless the run is traced.
	Calls *meter.Calls
}

// Outcome is what came of a task's work. It holds even if the work failed.
type Outcome struct {
	// Ending is nil if the work never began.
	Ending *launch.Ending
	// Answer has no secrets in it. A panel has none.
	Answer  string
	Verdict heddlev1.Verdict
	// Rework names the tasks that a failing gate sends back.
	Rework []string

	Routing      *heddlev1.Routing
	Producer     string
	Usage        *heddlev1.Usage
	Votes        []*heddlev1.Vote
	Reservations []*heddlev1.Reservation
}

// Run puts a brief to the task's model, or to each of its panel, and logs the answer.
func (a *Agent) Run(ctx context.Context, paths launch.Paths, brief prompt.Input) (Outcome, error) {
	answer := a.Launcher.Logs.Log(logs.Answer)
	if len(a.Lease.GetTask().GetPanel()) > 0 {
		return a.askPanel(ctx, question{paths: paths, brief: brief}, answer)
	}
	r := a.ask(ctx, question{paths: paths, brief: brief})
	_, _ = io.WriteString(answer, r.outcome.Answer) // Sealing the log reports a failure.
	out := Outcome{
		Ending:       r.ending,
		Answer:       r.answer,
		Verdict:      r.verdict,
		Routing:      r.Routing,
		Producer:     r.producer,
		Usage:        usage.Sum(nil, r.outcome.Usage),
		Reservations: r.Reservations,
	}
	if r.verdict != heddlev1.Verdict_VERDICT_FAIL {
		return out, r.err
	}
	out.Rework = prompt.Rework(r.answer)
	return out, fault.WithExcerpt(fault.Gate, "the verdict is fail", answer.End())
}

// question is one launch of an agent's tool.
type question struct {
	paths launch.Paths
	brief prompt.Input
	// text is the prompt that converse makes of that, and conversation the one that it is put in.
	text         string
	conversation *adapter.Conversation
	// member is the model of a panel that is asked, or empty.
	member string
	// earlier is what the attempt has used before.
	earlier *heddlev1.Usage
}

// reply is what came of a question.
type reply struct {
	resolve.Resolution
	// producer names the entry of the roster that was used, if one was.
	producer string
	ending   *launch.Ending
	outcome  adapter.Outcome
	// temp is the launch's temporary folder.
	temp string
	// answer is the outcome's, without secrets.
	answer  string
	verdict heddlev1.Verdict
	// err is why there is no answer to rely on.
	err error
}

func (a *Agent) ask(ctx context.Context, q question) *reply {
	task, r := a.Lease.GetTask(), &reply{}
	r.Resolution, r.err = a.Models.resolve(ctx, a.Lease, a.Tool, q.member, a.lister(q.paths))
	if r.err == nil {
		r.err = a.converse(ctx, q, r)
	}
	r.answer = a.Launcher.Logs.Secrets().Hide(r.outcome.Answer)
	r.Reservations = append(r.Reservations, prompt.Gaps(r.answer)...)
	for _, reservation := range r.outcome.Reservations {
		// A cut before the masking could split a secret.
		concern := strings.Join(strings.Fields(a.Launcher.Logs.Secrets().Hide(reservation.GetConcern())), " ")
		reservation.Concern = fmt.Sprintf("%.*s", maxConcern, strings.ToValidUTF8(concern, "\uFFFD"))
		r.Reservations = append(r.Reservations, reservation)
	}
	// A model that never answered has left no work to doubt.
	answered := r.err == nil || r.outcome.Usage != nil
	if short := roster.Shortfall(task.GetStrengths(), r.Producer, r.ServedModel()); short != nil && answered {
		r.Reservations = append(r.Reservations, short)
	}
	if r.err != nil || !task.GetGate() {
		return r
	}
	r.verdict = prompt.Verdict(r.outcome.Answer)
	if r.verdict == heddlev1.Verdict_VERDICT_UNSPECIFIED {
		r.err = fault.New(fault.Gate, "no verdict: the answer's last line must be `VERDICT: pass` or `VERDICT: fail`")
	}
	return r
}

// launchWatched launches the tool, and records which model answered.
func (a *Agent) launchWatched(ctx context.Context, q question, r *reply) error {
	var watcher resolve.Watcher
	keys := a.newKeyring()
	defer keys.close()
	keys.observe = watcher.Observe
	err := a.launch(ctx, q, r, keys)
	r.Reservations = append(r.Reservations, keys.reservations()...)
	launched := r.outcome.Strict && (r.outcome.Answer != "" || usage.Tokens(r.outcome.Usage) > 0)
	substituted := resolve.Conclude(&r.Resolution, watcher.Served(), r.outcome.Model, launched)
	return cmp.Or(err, fault.Blame(fault.Model, substituted))
}

func (a *Agent) launch(ctx context.Context, q question, r *reply, keys *keyring) (err error) {
	// Its tool must be let write the plan, so only the sandbox holds it to reading.
	direct := a.Lease.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT
	if q.paths.Plan != "" && readOnly(a.Lease) && direct && !a.confined() {
		return fault.New(fault.Refused, "without a sandbox, nothing keeps a read-only agent that plans from changing "+
			"your own folder; use a snapshot workspace, or give the task `writes`")
	}
	if q.paths.Temp, err = a.Launcher.Temp.New(); err != nil {
		return err
	}
	r.temp = q.paths.Temp
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	bill := a.newBill(q, r.Resolution, keys, stop)
	keys.metered = &bill.meter
	request := a.request(q, r.Resolution, keys)
	request.Used = func(used *heddlev1.Usage) {
		if used != nil {
			keys.copies.Answered()
			a.Launcher.Touch()
			bill.setTold(used)
		}
	}
	if q.paths.ModelURL, err = a.relayModel(ctx, &request, r.Resolution); err != nil {
		return err
	}
	r.producer = r.Producer.GetName()
	request.Relayed = bill.wasCalled
	request.Abort = func() { stop(errToolAborted) }
	session, err := adapter.Start(a.Tool.Adapter(), request)
	if err != nil {
		return asFault(err)
	}
	r.Routing.Adjustments = addAdjustments(r.Routing.GetAdjustments(), session.Adjustments)
	command, err := a.Tool.command(q.paths, session.Args)
	if err = cmp.Or(bill.open(session.Billing), err); err != nil {
		session.Conclude(adapter.Exit{Code: -1}) // It puts back what the adapter has moved aside.
		return err
	}
	command.Env = environ.Merge(request.Env, session.Env)
	command.ExactEnv = true
	command.ReadOnly = readOnly(a.Lease)
	command.Frozen = session.Frozen
	command.AskToStop = session.AskToStop
	keys.equip(&command, session.Access)
	command.Stdin = session.Stdin
	if command.Stdin == nil {
		command.Stdin = []byte(q.text)
	}
	stderr := logs.NewTail(a.Launcher.Logs.Secrets())
	command.Stdout = session.Stdout
	command.Stderr = io.MultiWriter(session.Stderr, stderr)
	if r.ending, err = a.work(ctx, command, session); err != nil {
		session.Conclude(adapter.Exit{Code: -1})
		return a.Tool.cannotStart(err)
	}

	exit := adapter.Exit{Code: -1, Stderr: fault.Excerpt(stderr.End())}
	if r.ending.Exited() {
		exit.Code = r.ending.Code
	}
	r.outcome = session.Conclude(exit)
	r.outcome.Usage = bill.close(r.outcome.Usage)
	if r.Producer != nil && r.outcome.Kind == fault.Endpoint {
		a.Roster.Doubt(r.Producer)
	}
	return judge(a.Tool.title(), r.ending, r.outcome.Trouble)
}

// asFault keeps the kind of an adapter's error.
func asFault(err error) error {
	if trouble, ok := errors.AsType[*adapter.Trouble](err); ok {
		return fault.New(trouble.Kind, "%s", trouble.Problem)
	}
	return err
}

// place is the part of a request that says where the tool runs, and with what power.
func (a *Agent) place(paths launch.Paths, keys *keyring) adapter.Request {
	return adapter.Request{
		Dir:        paths.Dir,
		Shown:      paths.Shown,
		Level:      a.Launcher.Level,
		Disposable: a.Lease.GetWorkspace().GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT,
		TempDir:    paths.Temp,
		ReadOnly:   readOnly(a.Lease) && paths.Plan == "",
		AlsoWrite:  paths.PlanDir(),
		Env:        a.Launcher.Environment(launch.AsAgent, paths),
		Keys:       keys,
	}
}

func (a *Agent) confined() bool { return a.Launcher.Level > heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE }

// request takes every path that the adapter is given from the question's.
func (a *Agent) request(q question, model resolve.Resolution, keys *keyring) adapter.Request {
	request := a.place(q.paths, keys)
	request.SkillSocket = q.paths.SkillSocket
	request.Title = "heddle-" + a.Lease.GetTask().GetId()
	request.Command = a.Tool.ownWords()
	a.Tool.pointAtACP(&request)
	request.Model = model.Routing.GetResolved().GetModel()
	request.Prompt = q.text
	request.Conversation = q.conversation
	for _, path := range []string{q.paths.Diff, q.paths.Skills} {
		if path != "" {
			request.AlsoRead = append(request.AlsoRead, q.paths.Inside(path))
		}
	}
	if a.Tool.builtin() {
		request.Secrets = a.secretsWithinReach(request.Env)
		request.AllowPrivateFetch = a.AllowPrivateFetch
	}
	return request
}

// secretsWithinReach are those that the built-in producer keeps from its model. It is told none
// that it could not come upon by itself.
func (a *Agent) secretsWithinReach(env []string) []string {
	all := a.Launcher.Logs.Secrets().Values()
	if !a.confined() {
		return all
	}
	return slices.DeleteFunc(all, func(secret string) bool {
		return !slices.ContainsFunc(env, func(variable string) bool { return strings.Contains(variable, secret) }) &&
			!slices.ContainsFunc(a.Included, func(included mask.Secret) bool { return included.Value == secret })
	})
}

// relayModel points a request at a relay to the producer or the gateway that Heddle chose, and returns
// its URL. That is empty where the tool uses a provider of its own.
func (a *Agent) relayModel(ctx context.Context, request *adapter.Request, model resolve.Resolution) (string, error) {
	switch {
	case model.ViaGateway:
		api, err := resolve.GatewayAPI(a.Models.GatewayURL)
		if err != nil {
			return "", err
		}
		request.GatewayURL, _, err = request.Keys.Relay(api)
		if a.Tool.builtin() {
			request.Producer = &heddlev1.Producer{
				Name: resolve.GatewayProvider, Model: model.Model, BaseUrl: request.GatewayURL,
				ContextTokens: uint32(price.WindowOf(model.Served())),
			}
		}
		return request.GatewayURL, err
	case model.Producer == nil:
		return "", nil
	}
	key, err := a.Roster.Key(model.Producer)
	if err != nil {
		return "", fault.New(fault.Endpoint, "producer %s: %v", model.Producer.GetName(), err)
	}
	if a.Tool.builtin() {
		// From here, since the relay passes on nothing outside the base URL.
		request.Served = chat.AskWindow(ctx, chat.EndpointOf(model.Producer, key), true)
	}
	var keys []string
	if key != "" {
		keys = []string{key}
	}
	base, api := model.Producer.GetBaseUrl(), roster.APIOf(model.Producer)
	request.Provider = roster.WellKnown(func(string) string { return "" }).At(base).Name
	if request.Provider == "google" && adapter.TraitsOf(a.Tool.Adapter()).GeminiAPI {
		base = strings.TrimSuffix(base, "/openai")
	}
	url, standIns, err := request.Keys.Relay(base, keys...)
	request.Producer = proto.CloneOf(model.Producer)
	// These go by the address, which from here on is the relay's.
	request.Producer.Api = api
	request.Producer.Price = price.Of(model.Served())
	request.Producer.ContextTokens = uint32(price.WindowOf(model.Served()))
	request.Producer.BaseUrl = url
	request.Key = cmp.Or(standIns...)
	return url, err
}

// readOnly reports whether the agent may not create a file in its folder, or has no reason to.
func readOnly(lease *heddlev1.Lease) bool {
	task := lease.GetTask()
	mayWrite := len(task.GetWrites())+len(task.GetArtifacts())+len(task.GetScratch()) > 0 ||
		lease.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE
	return task.GetReadOnly() || len(task.GetPanel()) > 0 || !mayWrite
}

// addAdjustments leaves out what submission has recorded already.
func addAdjustments(recorded, more []*heddlev1.Adjustment) []*heddlev1.Adjustment {
	for _, adjustment := range more {
		if !slices.ContainsFunc(recorded, func(old *heddlev1.Adjustment) bool { return proto.Equal(old, adjustment) }) {
			recorded = append(recorded, adjustment)
		}
	}
	return recorded
}

// judge weighs how a tool's process ended against what its adapter saw.
func judge(tool string, ending *launch.Ending, trouble adapter.Trouble) error {
	own := &fault.Fault{
		Kind: trouble.Kind, Message: trouble.Problem, RetryAfter: trouble.RetryAfter, KeyRefused: trouble.KeyRefused,
	}
	stopper, stopped := errors.AsType[*fault.Fault](ending.Cause)
	switch {
	case trouble.Awaiting && stopped && stopper.Idle:
		own.Message += fmt.Sprintf(" (%s)", stopper)
		return own
	case trouble.Retrying && stopped && stopper.Termination == heddlev1.Termination_TERMINATION_TIMED_OUT:
		if stopper.Idle && trouble.Kind != fault.Agent {
			return own
		}
		return fault.TimedOut("%s, while retrying after this: %s", stopper, trouble.Problem)
	case ending.Cause != nil && !errors.Is(ending.Cause, errToolAborted):
		return ending.Cause
	case ending.Ending == supervise.Signaled:
		return fault.New(fault.Process, "%s was %s", tool, ending)
	case trouble.Problem != "":
		return own
	}
	return nil
}
