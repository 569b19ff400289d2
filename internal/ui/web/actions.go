package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxForm is far past the longest comment that a controller takes, so that it is the one to name that limit.
	maxForm       = 256 << 10
	actionTimeout = time.Minute
)

// outcome is the answer to a change that was made.
type outcome struct {
	Message string `json:"message"`
	// Go is the page to show next, if it is another.
	Go string `json:"go,omitempty"`
}

// action changes a run.
type action func(ctx context.Context, run *heddlev1.Run, form url.Values) (outcome, error)

func (s *Server) acting(do action) http.Handler {
	return answering(func(ctx context.Context, form url.Values) (outcome, error) {
		run, err := runs.Get(ctx, s.conn, form.Get("run"))
		if err != nil {
			return outcome{}, err
		}
		return do(ctx, run, form)
	})
}

// answering takes a form, and answers in JSON.
func answering[T any](do func(context.Context, url.Values) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Without a deadline, a stranger could hold the connection by sending slowly.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(2 * actionTimeout))
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if err := r.ParseForm(); err != nil {
			http.Error(w, "The form is damaged, or larger than the limit of "+byteSize(maxForm)+".", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), actionTimeout)
		defer cancel()
		if done, err := do(ctx, r.PostForm); err != nil {
			refuse(w, err)
		} else {
			answer(w, done)
		}
	})
}

func answer(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = plain.JSON(w, value, "") // A change stands, whether or not the browser hears of it.
}

func refuse(w http.ResponseWriter, err error) {
	http.Error(w, plain.Text(wording.Explain(err)), statusOf(err))
}

// wording is for someone who has the run before them.
var wording = errcode.Wording{Steps: map[*errcode.Code]errcode.Step{
	errcode.RunNotFound:      "the list of runs has the others",
	errcode.RunStillRunning:  "wait for it, or cancel it",
	errcode.NothingToRetry:   "open a task to do that one again",
	errcode.AlreadyEnded:     "the page shows how",
	errcode.TaskNotFound:     "choose one in the graph",
	errcode.ApprovalNotReady: "the page shows when it can",
	errcode.TooLateToTell:    "once the run has ended, say it with `heddle revise`",
	errcode.RoundNotSeen:     "look at the change again, and then decide round {round}",
}}

func statusOf(err error) int {
	switch {
	case isTurnedAway(err):
		return http.StatusUnauthorized
	case errors.Is(err, caller.ErrDenied):
		return http.StatusForbidden
	case errors.Is(err, caller.ErrInvalid):
		return http.StatusUnprocessableEntity
	}
	return http.StatusBadGateway
}

func (s *Server) approve(ctx context.Context, run *heddlev1.Run, form url.Values) (outcome, error) {
	return s.decide(ctx, run, form, heddlev1.Verdict_VERDICT_PASS)
}

func (s *Server) reject(ctx context.Context, run *heddlev1.Run, form url.Values) (outcome, error) {
	return s.decide(ctx, run, form, heddlev1.Verdict_VERDICT_FAIL)
}

// decide names the round that was on the page, so the controller refuses if another waits by now.
func (s *Server) decide(
	ctx context.Context, run *heddlev1.Run, form url.Values, verdict heddlev1.Verdict,
) (outcome, error) {
	round, err := strconv.ParseUint(form.Get("round"), 10, 32)
	if err != nil {
		return outcome{}, caller.Invalid("the decision does not say which round it is for; load the page again")
	}
	if err := s.checkRunner(run); err != nil {
		return outcome{}, err
	}
	task, err := runs.Decide(ctx, s.conn, run.GetId(), runs.Decision{
		Task:    form.Get("task"),
		Round:   uint32(round),
		Verdict: verdict,
		Comment: strings.ReplaceAll(form.Get("comment"), "\r\n", "\n"),
	})
	done := "Approved"
	if verdict == heddlev1.Verdict_VERDICT_FAIL {
		done = "Rejected"
	}
	// Somebody else may have been first with the same verdict.
	for _, decided := range task.GetAttempts() {
		if decided.GetRound() == uint32(round) && decided.GetDecidedBy() != "" {
			done += " by " + plain.Line(decided.GetDecidedBy())
		}
	}
	return outcome{Message: done + ": " + task.GetId() + "."}, err
}

// tell names the attempt whose question was on the page, so that no answer goes to a later one.
func (s *Server) tell(ctx context.Context, run *heddlev1.Run, form url.Values) (outcome, error) {
	answers, err := strconv.ParseUint(cmp.Or(form.Get("answers"), "0"), 10, 32)
	if err != nil {
		return outcome{}, caller.Invalid("the answer does not say which question it is for; load the page again")
	}
	if err := s.checkRunner(run); err != nil {
		return outcome{}, err
	}
	message, err := runs.Tell(ctx, s.conn, run, runs.Telling{
		Task:    form.Get("task"),
		Text:    strings.ReplaceAll(form.Get("comment"), "\r\n", "\n"),
		Answers: uint32(answers),
		Key:     form.Get("key"),
	})
	return outcome{Message: runs.DescribeTold(form.Get("task"), message)}, err
}

func (s *Server) cancel(ctx context.Context, run *heddlev1.Run, form url.Values) (outcome, error) {
	if !runs.Running(run) {
		return outcome{}, caller.Invalid("run %s has ended already, so there is nothing to cancel", run.GetId())
	}
	what := "run " + run.GetId()
	if form.Get("task") != "" {
		what = form.Get("task")
	}
	return outcome{Message: "Cancelling " + what + "."}, runs.Cancel(ctx, s.conn, run, form.Get("task"))
}

func (s *Server) retry(ctx context.Context, earlier *heddlev1.Run, form url.Values) (outcome, error) {
	if err := s.checkRetry(earlier, form["task"]); err != nil {
		return outcome{}, err
	}
	// With the dialog's key, sending it again after a lost answer starts no second run.
	request := submit.Request{RetryOf: earlier, Redo: form["task"], IdempotencyKey: form.Get("key")}
	submitted, err := submit.Start(ctx, s.conn, request)
	id := submitted.Run.GetId()
	message := strings.Join(append([]string{"Started run " + id + "."}, submitted.Warnings...), " ")
	return outcome{Message: plain.Line(message), Go: runPath(id)}, err
}
