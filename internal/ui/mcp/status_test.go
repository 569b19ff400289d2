package mcp

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestStatusSaysWhyATaskWasAddedOrChangedNothing(t *testing.T) {
	added, err := describe(t.Context(), nil, "r", &heddlev1.Task{FinalCheck: &heddlev1.FinalCheck{Of: "test"}}, 100)
	if err != nil || added.Added != "final check of gate test" {
		t.Errorf("got %+v, %v", added, err)
	}
	idle, err := describe(t.Context(), nil, "r", &heddlev1.Task{
		Attempts: []*heddlev1.Attempt{{Unchanged: "it is right", Resumed: true}},
	}, 100)
	if err != nil || idle.Unchanged != "it is right" || !idle.Resumed {
		t.Errorf("got %+v, %v", idle, err)
	}
}
