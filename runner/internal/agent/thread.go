package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/builtin"
	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// Thread is an agent's conversation on its way through the launches of one attempt.
type Thread struct {
	// Latest is nil while there is none. At first it is an earlier attempt's, and then Difference and
	// Others say what has become of its folder.
	Latest     *conversation.Conversation
	Difference conversation.Difference
	Others     []prompt.Landed

	// Continued says that the attempt went on in an earlier one's conversation. NotContinued is
	// the first reason for which one of its launches could not go on.
	Continued    bool
	NotContinued string
	// Grown says that Latest has a turn of this attempt.
	Grown bool
	// Logins are the secrets in the files that its tool was given.
	Logins []string

	// leftIn is the temporary folder of the launch that ended with Latest, unless another has run since.
	leftIn string
}

// converse launches the agent in its conversation, and failing that in a new one.
func (a *Agent) converse(ctx context.Context, q question, r *reply) error {
	t := a.Thread
	if t == nil {
		q.text = prompt.Build(q.brief)
		return a.launchWatched(ctx, q, r)
	}
	forgets := adapter.Forgets(a.Tool.Adapter(), adapter.Request{Command: a.Tool.ownWords(), Env: a.Launcher.Variables})
	if t.Latest == nil {
		return a.begin(ctx, q, r, forgets)
	}
	obstacle := cmp.Or(t.Latest.Obstacle(a.identity(r.Resolution)), forgets)
	if obstacle == "" {
		err := a.resume(ctx, q, r)
		if !r.mayBeRefusal(ctx, err) {
			return err
		}
		obstacle = "it was refused: " + words.Reason(fault.Of(err).Failure(a.Launcher.Logs.Secrets()).GetMessage())
	}
	t.Decline(obstacle, a.Launcher.Logs)

	spent := r.outcome.Usage
	r.outcome = adapter.Outcome{}
	q.earlier = usage.Sum(q.earlier, spent)
	err := a.begin(ctx, q, r, forgets)
	if spent != nil {
		r.outcome.Usage = usage.Sum(spent, r.outcome.Usage)
	}
	return err
}

// Decline notes why a launch starts without the conversation.
func (t *Thread) Decline(why string, output *logs.Set) {
	t.NotContinued = cmp.Or(t.NotContinued, why)
	// Sealing the log reports a failure.
	fmt.Fprintf(output.Log(logs.Stderr), "heddle: the agent starts without its conversation, since %s\n", why)
}

func (a *Agent) resume(ctx context.Context, q question, r *reply) error {
	t := a.Thread
	inherited := !t.Grown
	q.text = prompt.Resume(q.brief, a.standing(q))
	q.conversation = &adapter.Conversation{Transcript: t.Latest.Transcript, LeftIn: t.leftIn}
	// This costs the provider's cache. But nothing else would stop a write to the old path, which
	// may be another task's checkout by now, or the user's own project.
	if !a.confined() {
		q.conversation.Transcript = t.Latest.MovedTo(q.paths.Inside(q.paths.Dir))
	}
	err := a.launchWatched(ctx, q, r)
	a.note(q, r, t.Latest.Files, err)
	t.Continued = t.Continued || inherited && r.ending != nil && !r.mayBeRefusal(ctx, err)
	return err
}

// begin starts a new conversation. forgets, if set, is why that cannot be kept.
func (a *Agent) begin(ctx context.Context, q question, r *reply, forgets string) error {
	q.text = prompt.Build(q.brief)
	q.conversation = nil
	if forgets == "" && adapter.TraitsOf(a.Tool.Adapter()).Resumes {
		q.conversation = &adapter.Conversation{}
	}
	err := a.launchWatched(ctx, q, r)
	if errors.Is(err, adapter.ErrNoHome) {
		return a.begin(ctx, q, r, adapter.ErrNoHome.Error())
	}
	r.outcome.Kept.Lost = cmp.Or(forgets, r.outcome.Kept.Lost)
	a.note(q, r, conversation.Files{}, err)
	return err
}

// mayBeRefusal reports whether a launch has failed, by itself, before its model did anything.
func (r *reply) mayBeRefusal(ctx context.Context, err error) bool {
	stopped := ctx.Err() != nil || r.ending != nil && r.ending.Cause != nil && !errors.Is(r.ending.Cause, errToolAborted)
	return err != nil && !stopped && !r.outcome.Kept.Replied && r.outcome.MayBeRefusal() &&
		(fault.Of(err).Kind != fault.Host || errors.Is(err, adapter.ErrNoHome))
}

// standing says what the agent knows.
func (a *Agent) standing(q question) prompt.Return {
	t := a.Thread
	back := prompt.Return{
		Told:        t.Latest.Told,
		SameAttempt: t.Grown,
		SameRound:   t.Latest.Run == a.Lease.GetRun() && t.Latest.Round == a.Lease.GetRound(),
		OutOfQuota:  t.Latest.OutOfQuota,
		Asked:       t.Latest.Asked,
		Difference:  t.Difference,
		Others:      t.Others,
	}
	if dir := q.paths.Inside(q.paths.Dir); dir != t.Latest.Dir {
		back.MovedTo = dir
	}
	return back
}

// note takes what a launch has added. One whose model had no turn adds nothing, not even its prompt.
func (a *Agent) note(q question, r *reply, files conversation.Files, failure error) {
	t, kept := a.Thread, r.outcome.Kept
	t.leftIn = ""
	if !kept.Replied {
		return
	}
	t.Latest = &conversation.Conversation{Transcript: kept.Transcript, Header: conversation.Header{
		Agent:      a.identity(r.Resolution),
		Files:      files,
		Lost:       kept.Lost,
		Run:        a.Lease.GetRun(),
		Round:      a.Lease.GetRound(),
		Dir:        q.paths.Inside(q.paths.Dir),
		OutOfQuota: failure != nil && fault.Of(failure).Kind == fault.Quota,
		Asked:      prompt.Question(r.outcome.Answer) != "",
		Told:       prompt.ToldBy(q.brief),
	}}
	t.Grown = true
	t.leftIn = r.temp
}

func (a *Agent) identity(model resolve.Resolution) conversation.Agent {
	who := conversation.Agent{
		Tool:     a.Tool.title(),
		Version:  a.Tool.version(),
		Model:    model.Routing.GetResolved().GetModel(),
		ReadOnly: readOnly(a.Lease),
	}
	if model.Producer != nil {
		who.API = words.Of(roster.APIOf(model.Producer))
	}
	return who
}

// version is empty if the runner has not asked.
func (t Tool) version() string {
	if t.builtin() {
		return builtin.TranscriptVersion
	}
	for _, installed := range t.Installed.Tools() {
		if installed.Name == t.Name {
			return installed.Version
		}
	}
	return ""
}
