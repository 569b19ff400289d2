package prompt

import (
	"strings"
	"testing"
)

func TestOnlyAQuestionThatEndsTheAnswerIsOne(t *testing.T) {
	for answer, want := range map[string]string{
		"Half done.\nQUESTION: Which port?":                 "Which port?",
		"**QUESTION:** Which port?\r\n- 80\r\n- 8080\r\n":   "Which port?\n- 80\n- 8080",
		"## QUESTION:\nWhich port?":                         "Which port?",
		"QUESTION: Which port?\nQUESTION: Which host?":      "Which port?\nQUESTION: Which host?",
		"```\nls\n```\nQUESTION: `a` or `b`?":               "`a` or `b`?",
		"Done. Question: shall I add tests?":                "",
		"Done.\nQuestion: shall I add tests?":               "",
		"I need not end with QUESTION: today.":              "",
		"The form has:\n```\nQUESTION: Your name?\n```":     "",
		"The issue says:\n> QUESTION: Why?":                 "",
		"QUESTION:":                                         "",
		"QUESTION: Why?" + strings.Repeat("\nBecause.", 40): "",
	} {
		if got := Question(answer); got != want {
			t.Errorf("%q asks %q, want %q", answer, got, want)
		}
	}
}
