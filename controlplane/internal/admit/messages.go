package admit

import (
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
)

// keepMessages takes over what people have said to each agent, so that nobody has to say it again.
// That of a task with another prompt was about other work. What a task did not hear because it failed
// or was stopped, it hears now.
func (r Retry) keepMessages(inheritance *record.Inheritance) {
	for i, spec := range r.Work.Specs() {
		messages := r.before(i).GetStatus().GetMessages()
		old, _ := r.Earlier.Work.Graph.Index(spec.GetId())
		if len(messages) == 0 || r.Earlier.Work.Spec(old).GetPrompt() != spec.GetPrompt() {
			continue
		}
		rec := r.recordIn(inheritance, i)
		for _, message := range messages {
			message = proto.CloneOf(message)
			if rec.GetKept() == nil {
				message.Attempt = 0
				message.TooLate = message.GetTooLate() && succeeded(r.before(i))
			}
			rec.Status.Messages = append(rec.Status.Messages, message)
		}
	}
}

// passConversations gives each agent the one that it held in the earlier run. A task that is kept
// has it too, for a later round. Whether it still suits the task is for the runner to see.
func (r Retry) passConversations(inheritance *record.Inheritance) {
	for i, spec := range r.Work.Specs() {
		held := r.before(i).GetConversationSha256()
		kept := inheritance.GetTasks()[uint32(i)].GetKept() != nil
		if held != "" && plan.Converses(spec) && (kept || !r.Fresh) {
			r.recordIn(inheritance, i).ConversationSha256 = held
		}
	}
}
