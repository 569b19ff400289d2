package query

import (
	"io"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxHandoffs   = 64
	maxReworkable = 200
	// handoffBytes is shared equally among the answers.
	handoffBytes = 64 << 10
	// commandTailBytes is all that is handed on of a command's output.
	commandTailBytes = 2 << 10
	findingsBytes    = 24 << 10
	// These bound what is handed on of the messages to one task.
	handedMessages     = 8
	handedMessageBytes = 1 << 10
)

// Handoffs returns what a leased task is told of the tasks before it.
func (q *Runs) Handoffs(lease ledger.LiveLease) (_ *heddlev1.GetHandoffsResponse, err error) {
	earlier := handedOn(lease.Work, lease.Task)
	shown := earlier[:min(len(earlier), maxHandoffs)]
	reply := &heddlev1.GetHandoffsResponse{
		Omitted:  uint32(len(earlier) - len(shown)),
		Revision: lease.Revision,
		Delivers: lease.Work.Plan.GetDeliver() != nil,
	}
	for _, i := range shown {
		task, err := q.readTask(lease.RunNumber, lease.Work, i)
		if err != nil {
			return nil, err
		}
		if task.status.GetSuperseded() {
			continue
		}
		handoff := &heddlev1.Handoff{Task: task.status.GetId(), State: task.status.GetState(), Messages: heard(task.status)}
		if handoff.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
			handoff.Reason = task.status.GetReason()
		}
		if len(task.ended) > 0 {
			last := task.ended[len(task.ended)-1]
			handoff.Changed = landedPaths(task.ended)
			isAgent := lease.Work.Spec(i).GetPrompt() != ""
			if handoff.Answer, err = q.conclusion(last, isAgent, int64(handoffBytes/len(shown))); err != nil {
				return nil, err
			}
		}
		reply.Handoffs = append(reply.Handoffs, handoff)
	}
	if lease.Spec().GetRework() > 0 {
		for i, covered := range lease.Work.Graph.Covered(lease.Task) {
			if covered && len(reply.Reworkable) < maxReworkable && plan.Reworkable(lease.Work.Spec(i)) {
				reply.Reworkable = append(reply.Reworkable, lease.Work.Graph.Node(i).ID)
			}
		}
	}
	if lease.Findings != nil {
		reply.Findings, err = q.findings(lease)
	}
	return reply, err
}

// heard returns what a task's agent was told. Without it, a gate would fail work for following a person's decision.
func heard(task *heddlev1.Task) (messages []*heddlev1.Message) {
	for _, m := range task.GetMessages() {
		if m.GetHeardAt() != nil {
			messages = append(messages, &heddlev1.Message{
				From:     m.GetFrom(),
				Text:     plain.Shorten(m.GetText(), handedMessageBytes),
				Question: plain.Shorten(m.GetQuestion(), handedMessageBytes),
			})
		}
	}
	return messages[max(0, len(messages)-handedMessages):]
}

// handedOn lists the tasks whose reports a task gets. An item's are those that its group waited for.
func handedOn(work *ledger.Work, task int) []int {
	_, task = work.Contestant(task)
	node := work.Graph.Node(task)
	earlier := slices.Concat(node.Needs, node.After)
	if parent, added := work.Graph.Parent(task); added && work.IsGroup(parent) {
		group := work.Graph.Node(parent)
		earlier = slices.Concat(earlier, group.Needs, group.After)
	}
	return slices.DeleteFunc(earlier, func(i int) bool { return work.IsGroup(i) || i == 0 && work.Fetches })
}

// landedPaths joins the samples of a task's rounds. The total is the least that
// they prove, since samples cannot tell how far the rounds overlap.
func landedPaths(attempts []*record.Attempt) *heddlev1.PathSample {
	joined := &heddlev1.PathSample{}
	for _, attempt := range attempts {
		if status := attempt.GetStatus(); status.GetLanding() != 0 {
			joined.Paths = append(joined.Paths, status.GetChanged().GetPaths()...)
			joined.Total = max(joined.GetTotal(), status.GetChanged().GetTotal())
		}
	}
	joined.Paths = slices.Compact(slices.Sorted(slices.Values(joined.GetPaths())))
	joined.Total = max(joined.GetTotal(), uint32(len(joined.GetPaths())))
	return joined
}

// findings returns what the gate said that sent a task into this round.
func (q *Runs) findings(lease ledger.LiveLease) (*heddlev1.Handoff, error) {
	gate := lease.Work.Spec(int(lease.Findings.GetGate()))
	attempt, err := store.Read(q.store, func(r store.Reader) (*record.Attempt, error) {
		return r.Attempt(lease.RunNumber, int(lease.Findings.GetGate()), lease.Findings.GetAttempt())
	})
	if err != nil {
		return nil, err
	}
	kinds := []heddlev1.OutputKind{heddlev1.OutputKind_OUTPUT_KIND_ANSWER}
	if gate.GetPrompt() == "" {
		kinds = []heddlev1.OutputKind{heddlev1.OutputKind_OUTPUT_KIND_STDOUT, heddlev1.OutputKind_OUTPUT_KIND_STDERR}
	}
	reason := words.Reason(attempt.GetStatus().GetFailure().GetMessage())
	findings := &heddlev1.Handoff{
		Task:   gate.GetId(),
		State:  heddlev1.TaskState_TASK_STATE_FAILED,
		Reason: reason,
		Answer: attempt.GetStatus().GetComment(),
	}
	for _, kind := range kinds {
		text, err := q.endOf(attempt, kind, int64(findingsBytes/len(kinds)))
		if err != nil {
			return nil, err
		}
		findings.Answer += text
	}
	return findings, nil
}

// conclusion returns the end of an agent's answer or of a command's stdout,
// which is where either says how it went.
func (q *Runs) conclusion(attempt *record.Attempt, agent bool, limit int64) (string, error) {
	switch {
	case agent:
		return q.endOf(attempt, heddlev1.OutputKind_OUTPUT_KIND_ANSWER, limit)
	case attempt.GetStatus().GetDecidedBy() != "":
		return attempt.GetStatus().GetComment(), nil
	}
	return q.endOf(attempt, heddlev1.OutputKind_OUTPUT_KIND_STDOUT, min(limit, commandTailBytes))
}

// endOf returns up to limit bytes from the end of an output, as text.
func (q *Runs) endOf(attempt *record.Attempt, kind heddlev1.OutputKind, limit int64) (string, error) {
	receipt := content.FindReceipt(attempt, kind, nil)
	if receipt == nil {
		return "", nil
	}
	var text strings.Builder
	skipped := max(0, receipt.GetSize()-limit)
	if skipped > 0 {
		text.WriteString("[the start is left out]\n")
	}
	reader, err := content.OpenReceipt(q.blobs, attempt, receipt, skipped)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	_, err = io.Copy(&text, reader)
	return strings.ToValidUTF8(text.String(), "\uFFFD"), err
}
