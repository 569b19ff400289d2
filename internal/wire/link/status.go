package link

import (
	"errors"
	"maps"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/text/errcode"
)

// This file carries an error's code across a call.

const (
	errorDomain = "heddle.run"
	// problemKey holds an error's text without its next step.
	problemKey = "problem"
)

// ToStatus returns err as a status. The message has the next step too, for a
// caller that does not know the error's code.
func ToStatus(code codes.Code, err error) error {
	validText := func(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
	plain := status.New(code, validText(errcode.Explain(err)))
	coded, ok := errors.AsType[*errcode.Error](err)
	if !ok {
		return plain.Err()
	}
	metadata := map[string]string{problemKey: validText(err.Error())}
	for name, value := range coded.Facts {
		metadata[name] = validText(value)
	}
	detailed, err := plain.WithDetails(&errdetails.ErrorInfo{
		Domain: errorDomain, Reason: coded.Code.Reason, Metadata: metadata,
	})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// FromStatus returns the error that ToStatus was given, as far as it travels:
// its text, and its code if this release knows that.
func FromStatus(s *status.Status) error {
	for _, detail := range s.Details() {
		info, ok := detail.(*errdetails.ErrorInfo)
		if !ok || info.GetDomain() != errorDomain {
			continue
		}
		if code := errcode.Lookup(info.GetReason()); code != nil {
			facts := maps.Clone(info.GetMetadata())
			delete(facts, problemKey)
			return &errcode.Error{Code: code, Facts: facts, Cause: errors.New(info.GetMetadata()[problemKey])}
		}
	}
	return errors.New(s.Message())
}

// CodeOf returns the code that a call's error carries, or nil.
func CodeOf(err error) *errcode.Code { return errcode.Of(FromStatus(status.Convert(err))) }

// IsNoLeader reports whether a call reached a node, and that node no leader that serves.
func IsNoLeader(err error) bool {
	code := CodeOf(err)
	return code == errcode.NoQuorum || code == errcode.NodeLoading || code == errcode.NodeNotAMember
}
