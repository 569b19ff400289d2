package routing

import (
	"cmp"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ModelThatRan is the best that an attempt's record knows of which model did the
// work. Where there is no evidence, the one that it was given stands in. It is empty
// for a tool's own default, and for a harness that did not say.
func ModelThatRan(record *heddlev1.Routing) string {
	return cmp.Or(record.GetRan().GetModel(), record.GetResolved().GetModel())
}
