package plan

import (
	"fmt"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// checkWritesLand refuses an entry of writes that lies where no new file lands.
// The task's check would see such a file, and the result would lack it.
func (c *checker) checkWritesLand(i int, t *heddlev1.TaskSpec, workspace *heddlev1.Workspace) {
	if workspace.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		return
	}
	relative, _ := scope.Scope(t.GetWrites()).Split()
	for _, entry := range relative {
		literal, _ := scope.Prefix(entry)
		var key string
		switch {
		case literal == "" || literal == ".":
			continue
		case scope.Scope(t.GetScratch()).Contains(literal):
			key = "scratch"
		case scope.Scope(workspace.GetCache()).Contains(literal):
			key = "cache"
		default:
			continue
		}
		c.report(place{i, "writes", entry},
			fmt.Errorf("has %.80q, which lies in %s, where no new file lands: take it out of one of them", entry, key))
	}
}
