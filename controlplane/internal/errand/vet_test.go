package errand

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestOnlyWhatWasAskedForIsBelieved(t *testing.T) {
	commit := strings.Repeat("a", 40)
	look := &heddlev1.Look{
		Labels: []*heddlev1.LabelWatch{{Label: "go", Known: []uint64{2}}},
		Pulls:  []*heddlev1.PullWatch{{Number: 10, KnownReviews: []string{"old"}}, {Number: 11}, {Number: 12}, {Number: 13}},
	}
	got := vet(look, &heddlev1.Sighting{
		Issues: []*heddlev1.LabelledIssue{
			{Label: "go", Number: 5}, {Label: "go", Number: 5}, {Label: "go", Number: 2}, {Label: "go"},
			{Label: "other", Number: 6}, {Label: "go", Number: 3},
		},
		Pulls: []*heddlev1.PullState{
			{Number: 10, Commit: commit, Reviews: []*heddlev1.Review{
				{Id: "old"}, {Id: "new", Author: "a\nb"}, {Id: "new"}, {}, {Id: strings.Repeat("x", 1000)},
			}},
			{Number: 11, Commit: "main"}, {Number: 12, Closed: true}, {Number: 99, Closed: true},
		},
	})
	want := &heddlev1.Sighting{
		Issues: []*heddlev1.LabelledIssue{{Label: "go", Number: 3}, {Label: "go", Number: 5}},
		Pulls: []*heddlev1.PullState{
			{Number: 10, Commit: commit, Reviews: []*heddlev1.Review{{Id: "new", Author: "a b"}}}, {Number: 12, Closed: true},
		},
		Problems: []string{"pull request 11 was described without its commits"},
	}
	if !proto.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
