package draft

import (
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// faults are what a plan's file can hold, but a drafted plan may not have.
func faults(p *heddlev1.Plan, producers []*heddlev1.Producer) []string {
	problems := plan.Vague(p)
	for _, task := range p.GetTasks() {
		if roster.CheckTask(task, p.GetProfile(), producers) != nil {
			problems = append(problems, fmt.Sprintf("task %s names a model that no producer has: "+
				"leave out model, panel and fallback", task.GetId()))
		}
	}
	// The model has read the repository, whose text may have steered it.
	for _, asked := range plan.AskedBy(p) {
		problem := fmt.Sprintf("task %s asks for %s, which only the user may grant: remove it", plain.Some(asked.Tasks), asked)
		if asked.Key == plan.AskWrites {
			problem = fmt.Sprintf("task %s writes an absolute path: name paths from the top of the repository",
				plain.Some(asked.Tasks))
		}
		problems = append(problems, problem)
	}
	return problems
}

// weaknesses are what a plan can run without, but should not.
func weaknesses(p *heddlev1.Plan) (problems []string) {
	graph, err := plan.Graph(p, nil)
	if err != nil {
		return []string{err.Error()}
	}
	judged := make([]bool, graph.Len())
	for i, task := range p.GetTasks() {
		if task.GetGate() {
			for other, covered := range graph.Covered(i) {
				judged[other] = judged[other] || covered
			}
		}
	}
	var writers, checks int
	for i, task := range p.GetTasks() {
		if task.GetVerify() != "" || task.GetRun() != "" && len(task.GetNeeds()) > 0 {
			checks++
		}
		if len(task.GetWrites()) == 0 {
			continue
		}
		writers++
		if task.GetPrompt() != "" && slices.Contains(task.GetWrites(), ".") {
			problems = append(problems,
				fmt.Sprintf("task %s claims the whole workspace: list what it changes under writes", task.GetId()))
		}
		if !judged[i] {
			problems = append(problems,
				fmt.Sprintf("no gate judges task %s: add one with gate: true that needs it", task.GetId()))
		}
	}
	if writers > 0 && checks == 0 {
		problems = append(problems, "no command checks the work: add verify to the tasks that one can check")
	}
	return append(problems, plan.SuggestShared(p)...)
}
