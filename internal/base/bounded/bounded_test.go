package bounded

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestValuesAreCountedAtAnyDepth(t *testing.T) {
	plan := &heddlev1.Plan{Name: "not counted", Workspace: &heddlev1.Workspace{}, Tasks: []*heddlev1.TaskSpec{
		{Needs: []string{"a", ""}, Env: map[string]string{"A": "b"}}, {Reservations: []*heddlev1.Reservation{{}}},
	}}
	const values = 7
	data, err := proto.Marshal(plan)
	if err != nil {
		t.Fatal(err)
	}
	got := &heddlev1.Plan{}
	if err := Unmarshal(data, got, values-1); !errors.Is(err, ErrTooMany) || proto.Size(got) > 0 {
		t.Errorf("one past the limit: %v, %v", got, err)
	}
	if err := Unmarshal(data, got, values); err != nil || !proto.Equal(got, plan) {
		t.Errorf("at the limit: %v, %v", got, err)
	}
	if err := Unmarshal(data[:len(data)-1], got, values); err == nil || errors.Is(err, ErrTooMany) {
		t.Errorf("cut short: %v", err)
	}
}
