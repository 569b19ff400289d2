package webhook

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// message is the body of a post.
type message struct {
	// ID is the same when a post is repeated.
	ID    string    `json:"id"`
	Type  string    `json:"type"`
	Time  time.Time `json:"time"`
	Text  string    `json:"text"`
	Owner string    `json:"owner"`

	Run   string `json:"run,omitempty"`
	Name  string `json:"name,omitempty"`
	State string `json:"state,omitempty"`
	// Reason is why a run failed, what a trigger's problem is, or why upkeep has stopped.
	Reason string `json:"reason,omitempty"`

	Trigger     string `json:"trigger,omitempty"`
	Issue       uint64 `json:"issue,omitempty"`
	Repo        string `json:"repo,omitempty"`
	Branch      string `json:"branch,omitempty"`
	Commit      string `json:"commit,omitempty"`
	PullRequest uint64 `json:"pull_request,omitempty"`
	URL         string `json:"url,omitempty"`

	// These are for an approval, or an agent's question.
	Task     string `json:"task,omitempty"`
	Question string `json:"question,omitempty"`
	Round    uint32 `json:"round,omitempty"`
	// Approvers are the only ones who may decide, if the plan names any.
	Approvers []string `json:"approvers,omitempty"`

	// Page is where the team's page shows this. It signs nobody in.
	Page string `json:"page,omitempty"`

	Limit *reachedLimit `json:"limit,omitempty"`

	*outcome
}

func messageOf(key []byte, notice *record.Notice) message {
	m := message{Time: notice.GetTime().AsTime()}
	if notice.GetRun() != nil {
		m.tellOfRun(notice)
		return m
	}
	// A restored controller uses its keys again.
	m.ID = fmt.Sprintf("%.20s", digest.Of(fmt.Append(nil, key, m.Time.UnixNano())))
	switch {
	case notice.GetTrigger() != nil:
		m.tellOfTrigger(notice)
	case notice.GetLimit() != nil:
		m.tellOfLimit(notice.GetLimit())
	default:
		m.tellOfUpkeep(notice.GetPullRequest())
	}
	return m
}

func (m *message) tellOfRun(notice *record.Notice) {
	run := notice.GetRun()
	m.ID = fmt.Sprint(run.GetId(), "-", run.GetLastSeq())
	m.Run = run.GetId()
	m.Name = run.GetName()
	m.Owner = run.GetOwner()
	m.State = run.GetState().String()
	m.Reason = run.GetReason()
	m.Trigger = run.GetTrigger()
	m.Issue = run.GetIssue()
	if notice.GetTask() == "" {
		m.tellOfEnd(run)
		return
	}
	m.Task = notice.GetTask()
	m.Question = notice.GetQuestion()
	if notice.GetFromAgent() {
		m.Type = "question.waiting"
		m.Text = fmt.Sprintf("%s waits for `heddle tell %s %s ANSWER`: %s",
			subjectOf(run), m.Run, inert(m.Task), inert(m.Question))
		return
	}
	m.Type = "approval.waiting"
	m.Round = max(notice.GetRound(), 1) // A notice that an earlier release stored has none.
	m.Approvers = notice.GetApprovers()
	var from string
	if m.Approvers != nil {
		from = " from " + inert(words.Or(m.Approvers))
	}
	m.Text = fmt.Sprintf("%s waits for `heddle approve %s %s --round %d`%s: %s",
		subjectOf(run), m.Run, inert(m.Task), m.Round, from, inert(m.Question))
}

// leadTo ends the text with the place on the team's page where a person can act on it.
func (m *message) leadTo(page string) {
	switch {
	case page == "":
		return
	case m.Run == "":
		m.Page = page + "/"
	case m.Task == "":
		m.Page = page + "/runs/" + m.Run
	default:
		m.Page = page + "/runs/" + m.Run + "?task=" + url.QueryEscape(m.Task)
	}
	m.Text += "\n" + m.Page
}

func subjectOf(run *heddlev1.Run) string {
	facts := []string{inert(run.GetName()), "by " + inert(run.GetOwner())}
	if run.GetTrigger() != "" {
		facts = append(facts, "trigger "+inert(run.GetTrigger()))
	}
	if run.GetIssue() != 0 {
		facts = append(facts, fmt.Sprint("issue ", run.GetIssue()))
	}
	if run.GetUpkeepOf() != 0 {
		facts = append(facts, fmt.Sprint("upkeep of pull request ", run.GetUpkeepOf()))
	}
	return fmt.Sprintf("Run %s (%s)", run.GetId(), strings.Join(facts, ", "))
}

func (m *message) tellOfTrigger(notice *record.Notice) {
	trigger := notice.GetTrigger()
	m.Type = "trigger.problem"
	m.Owner = trigger.GetOwner()
	m.Reason = notice.GetProblem()
	m.Trigger = trigger.GetSpec().GetName()
	m.Repo = trigger.GetSpec().GetRepo()
	m.Issue = notice.GetIssue()
	trouble := "has a problem"
	if m.Issue != 0 {
		trouble = fmt.Sprint("does not fire for issue ", m.Issue)
	}
	m.Text = fmt.Sprintf("Trigger %s (by %s) %s: %s", inert(m.Trigger), inert(m.Owner), trouble, inert(m.Reason))
}

func (m *message) tellOfUpkeep(pull *heddlev1.PullRequest) {
	m.Type = "upkeep.stopped"
	m.Owner = pull.GetOwner()
	m.Run = pull.GetRun()
	m.Reason = pull.GetStopped()
	m.Trigger = pull.GetTrigger()
	m.Issue = pull.GetIssue()
	m.Repo = pull.GetRepo()
	m.Branch = pull.GetBranch()
	m.PullRequest = pull.GetNumber()
	m.URL = pull.GetUrl()
	m.Text = fmt.Sprintf("The upkeep of pull request %d (by %s) has stopped, since %s: %s",
		m.PullRequest, inert(m.Owner), inert(m.Reason), inert(m.URL))
}

// inert keeps a user's text from making a chat service mention people or hide a link.
func inert(text string) string {
	const wordJoiner = "\u2060"
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@"+wordJoiner, "](",
		"]"+wordJoiner+"(").Replace(fmt.Sprintf("%.500s", plain.Line(text)))
}
