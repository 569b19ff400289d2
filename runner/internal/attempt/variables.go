package attempt

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/heddle-run/heddle/internal/agent/environ"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// variables returns those that every process of a lease gets.
func (h *Host) variables(lease *heddlev1.Lease) []string {
	task := lease.GetTask()
	var own []string
	for _, name := range slices.Sorted(maps.Keys(task.GetEnv())) {
		own = append(own, name+"="+task.GetEnv()[name])
	}
	return environ.Merge(h.Environment.Variables, h.Tools.Variables(), own, []string{
		"HEDDLE_RUN=" + lease.GetRun(),
		"HEDDLE_TASK=" + cmp.Or(lease.GetCheckOf(), task.GetId()),
		"HEDDLE_ATTEMPT=" + strconv.Itoa(int(lease.GetNumber())),
		"HEDDLE_RUNNER=" + h.Name,
	})
}
