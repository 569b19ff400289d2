package admit

import (
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
)

// passConversations gives each agent the one that it held in the earlier run. A task that is kept
// has it too, for a later round. Whether it still suits the task is for the runner to see.
func (r Retry) passConversations(inheritance *record.Inheritance) {
	for i, spec := range r.Work.Specs() {
		held, rec := r.before(i).GetConversationSha256(), inheritance.GetTasks()[uint32(i)]
		if held == "" || !plan.Converses(spec) || r.Fresh && rec.GetKept() == nil {
			continue
		}
		if rec == nil {
			rec = &record.Task{Status: r.Work.Describe(i)}
			inheritance.Tasks[uint32(i)] = rec
		}
		rec.ConversationSha256 = held
	}
}
