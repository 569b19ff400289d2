package admit

import (
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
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
		rec := inheritance.GetTasks()[uint32(i)]
		if rec == nil {
			rec = &record.Task{Status: r.Work.Describe(i)}
			inheritance.Tasks[uint32(i)] = rec
		}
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
