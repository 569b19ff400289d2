package routing

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestEvidenceOutranksWhatWasGivenAndAWishCountsForNothing(t *testing.T) {
	for text, want := range map[string]string{
		`requested {model: "a"} resolved {model: "b"} ran {model: "c"}`: "c",
		`requested {model: "a"} resolved {model: "b"}`:                  "b",
		`requested {model: "a"} resolved {source: "harness"}`:           "",
	} {
		record := &heddlev1.Routing{}
		if err := prototext.Unmarshal([]byte(text), record); err != nil {
			t.Fatal(err)
		}
		if got := ModelThatRan(record); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
