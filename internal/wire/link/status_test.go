package link

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/text/errcode"
)

func TestACodeCrossesACallAndEachSideWordsItsOwnStep(t *testing.T) {
	sent := fmt.Errorf("cancel: %w", errcode.TaskNotFound.Wrap(errors.New("no task \xff"), "{heddle}"))
	s := status.Convert(ToStatus(codes.NotFound, sent))
	if want := "cancel: no task \uFFFD; `heddle status {heddle}` lists them"; s.Message() != want {
		t.Errorf("a plain gRPC client reads %q, want %q", s.Message(), want)
	}
	own := errcode.Wording{Steps: map[*errcode.Code]errcode.Step{errcode.TaskNotFound: "open {run}"}}
	if got := own.Explain(FromStatus(s)); got != "cancel: no task \uFFFD; open {heddle}" {
		t.Errorf("a front end reads %q", got)
	}
}

func TestAnUnknownReasonKeepsTheWholeMessage(t *testing.T) {
	s, err := status.New(codes.NotFound, "it is gone; do this").WithDetails(&errdetails.ErrorInfo{
		Domain: errorDomain, Reason: "FROM_A_LATER_RELEASE", Metadata: map[string]string{problemKey: "it is gone"},
	})
	if got := errcode.Explain(FromStatus(s)); err != nil || got != "it is gone; do this" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFailoverGoesByTheCodeAndNotTheWords(t *testing.T) {
	reworded := ToStatus(codes.Unavailable, errcode.NoQuorum.Wrap(errors.New("in other words")))
	if !IsNoLeader(reworded) || !IsNoLeader(fmt.Errorf("join: %w", reworded)) {
		t.Error("a node without a quorum was not recognised")
	}
	if IsNoLeader(status.Error(codes.Unavailable, "the cluster has no quorum")) || IsNoLeader(nil) {
		t.Error("words were taken for the code")
	}
}
