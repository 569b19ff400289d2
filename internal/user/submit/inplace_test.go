package submit

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhoDoesTheTasksInPlace(t *testing.T) {
	for _, tc := range []struct {
		name    string
		request Request
		want    heddlev1.InPlaceMode
	}{
		{"a program does its own", Request{}, byHarness},
		{"a person has a producer do them", Request{Attended: true}, byProducer},
		{"unless they ask to", Request{Attended: true, InPlace: byHarness}, byHarness},
		{"a program's retry keeps the producer", Request{RetryOf: &heddlev1.Run{InPlace: byProducer}}, byProducer},
		{"a person's keeps the harness", Request{Attended: true, RetryOf: &heddlev1.Run{InPlace: byHarness}}, byHarness},
		{"a retry may choose anew", Request{InPlace: byHarness, RetryOf: &heddlev1.Run{InPlace: byProducer}}, byHarness},
		{"and must if its run had none", Request{Attended: true, RetryOf: &heddlev1.Run{}}, byProducer},
	} {
		if got := tc.request.wantedInPlace(); got != tc.want {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}
