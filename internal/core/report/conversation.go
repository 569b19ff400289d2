package report

import heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"

// DescribeConversation says what became of an earlier conversation in an attempt. It is empty if there was none.
func DescribeConversation(attempt *heddlev1.Attempt) string {
	switch why := attempt.GetNotContinued(); {
	case why != "":
		return "started without its conversation, since " + why
	case attempt.GetContinued():
		return "went on in its conversation"
	}
	return ""
}
