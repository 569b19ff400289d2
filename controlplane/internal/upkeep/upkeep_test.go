package upkeep

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// with merges a message's text form into it.
func with[M proto.Message](t *testing.T, m M, text string) M {
	t.Helper()
	more := m.ProtoReflect().New().Interface()
	if err := prototext.Unmarshal([]byte(text), more); err != nil {
		t.Fatal(err)
	}
	proto.Merge(m, more)
	return m
}

func (s Step) String() string {
	switch {
	case s.Stop != "":
		return "stop: " + s.Stop
	case s.Arrived != nil:
		return "go on from " + s.Arrived.GetRun()
	case s.Round == nil:
		return "nothing"
	case s.Round.Refusal != "":
		return "decline: " + s.Round.Refusal
	case s.Round.Revision == nil:
		return "rebase for " + s.Round.Purpose
	}
	return fmt.Sprintf("revise %v for %s", s.Round.Revision.GetPaths(), s.Round.Purpose)
}

func TestWhatAPullRequestCallsFor(t *testing.T) {
	const (
		review   = `reviews {id: "1" author: "ada" comments {path: "web/a" line: 3}} `
		red      = `failed_checks {name: "ci"} `
		conflict = `conflict: true base_commit: "base" `
	)
	delivered := time.Unix(1e9, 0)
	for _, tc := range []struct {
		name, record, seen string
		after              time.Duration
		want               string
	}{
		{name: "no news", want: "nothing"},
		{name: "a review", seen: review, want: "revise [web/a] for a review by ada"},
		{name: "a review that is known", record: `known {reviews: "1"}`, seen: review, want: "nothing"},
		{name: "two reviews share a round", seen: review + `reviews {id: "2" author: "bob" comments {path: "api/b"}}`,
			want: "revise [api/b web/a] for reviews by ada, bob"},
		{name: "a review of no line is for all", seen: review + `reviews {id: "2" author: "ada" body: "No."}`,
			want: "revise [] for reviews by ada"},
		{name: "a workspace below the top", record: `subfolder: "web"`, seen: review, want: "revise [a] for a review by ada"},
		{name: "a folder that only starts alike", record: `subfolder: "we"`, seen: review,
			want: "decline: its comments are all on files outside the run's workspace"},

		{name: "a red check", seen: red, want: "revise [] for the failed check ci"},
		{name: "red on the base too", seen: `failed_checks {name: "ci" red_on_base: true}`, want: "nothing"},
		{name: "one of two is red on the base", seen: red + `failed_checks {name: "old" red_on_base: true}`,
			want: "revise [] for the failed check ci"},
		{name: "red once for a commit", record: `known {red_commit: "ours"}`, seen: red, want: "nothing"},
		{name: "red again on the next", record: `known {red_commit: "older"}`, seen: red,
			want: "revise [] for the failed check ci"},

		{name: "a conflict comes first", seen: review + red + conflict, want: "rebase for a conflict with base"},
		{name: "once for a base", record: `known {base_commit: "base"}`, seen: conflict, want: "nothing"},
		{name: "a base that has only moved", seen: `base_commit: "base"`, want: "nothing"},

		{name: "a person's push", seen: review + `commit: "theirs"`, want: "stop: someone has pushed theirs to its branch"},
		{name: "a push that was never confirmed", record: `pushes {run: "r2" commit: "new"}`, seen: review + `commit: "new"`,
			want: "go on from r2"},
		{name: "a push that never arrived", record: `pushes {run: "r2" commit: "new"}`, seen: red,
			want: "revise [] for the failed check ci"},
		{name: "a person's push in place of that", record: `pushes {run: "r2" commit: "new"}`, seen: `commit: "theirs"`,
			want: "stop: someone has pushed theirs to its branch"},
		{name: "a forge that lags", seen: review + `commit: "older"`, want: "nothing"},
		{name: "a branch that was set back", seen: `commit: "older"`, after: time.Hour,
			want: "stop: someone has pushed older to its branch"},

		{name: "the last round", record: `status {rounds: 4}`, seen: red, want: "revise [] for the failed check ci"},
		{name: "the cap", record: `status {rounds: 5}`, seen: conflict, want: "stop: it has reached its cap on rounds, 5"},
		{name: "the cap with nothing to do", record: `status {rounds: 5}`, want: "nothing"},
		{name: "tokens used up", record: `status {budget {tokens: 10} spent {input_tokens: 6 output_tokens: 4}}`, seen: red,
			want: "stop: its budget is used up (10 of 10 tokens)"},
		{name: "dollars used up beside an unknown price", seen: red,
			record: `status {budget {usd: 2} spent {input_tokens: 1}} known_cost_usd: 2.5`,
			want:   "stop: its budget is used up ($2.5 of $2)"},
		{name: "stopped", record: `status {stopped: "so"}`, seen: review + `commit: "theirs"`, want: "nothing"},
	} {
		p := with(t, &record.Pull{
			Status:         &heddlev1.PullRequest{Commit: "ours", MaxRounds: 5},
			EarlierCommits: []string{"older"},
			DeliveredAt:    timestamppb.New(delivered),
		}, tc.record)
		step := Decide(p, with(t, &heddlev1.PullState{Commit: "ours"}, tc.seen), delivered.Add(tc.after))
		if step.String() != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, step, tc.want)
		}
	}
}

func TestAReviewReachesAgentsWithItsPlaces(t *testing.T) {
	review := with(t, &heddlev1.Review{}, `author: "ada" body: "Nearly."
		comments {path: "web/a" line: 3 body: "Rename it."} comments {path: "web/b" body: "Split it."}
		comments {path: "README" line: 1 body: "And this."}`)
	const want = "ada asks for changes.\n\nNearly.\n\na:3: Rename it.\n\nb: Split it.\n\n" +
		"README:1 (outside the workspace): And this."
	if got := forReviews([]*heddlev1.Review{review}, "web").Revision.GetComment(); got != want {
		t.Errorf("got %q", got)
	}
	review.Body = strings.Repeat("long ", 1<<20)
	if got := forReviews([]*heddlev1.Review{review, review}, "").Revision.GetComment(); len(got) > maxCommentBytes+200 {
		t.Errorf("the comment has %d bytes", len(got))
	}
}

func TestAReplySaysWhatItsRoundDid(t *testing.T) {
	const (
		succeeded = `state: RUN_STATE_SUCCEEDED `
		tasks     = `tasks {id: "edit" kind: TASK_KIND_PRODUCER state: TASK_STATE_SUCCEEDED}
			tasks {id: "kept" kind: TASK_KIND_PRODUCER state: TASK_STATE_SUCCEEDED kept_from: "r1"}`
	)
	reply := &record.Reply{Text: "a review by ada", Round: 2, Commit: "old"}
	for _, tc := range []struct{ run, want string }{
		{succeeded + `delivered {commit: "new"} usage {input_tokens: 7 cost_usd: 0.5} ` + tasks,
			"pushed new.\n\n- **edit**: Renamed it.\n\nRun `r2`: 7 tokens in, 0 out, $0.5000."},
		{succeeded + `delivered {commit: "new"} rebase: true`, "rebased, and pushed new.\n\nRun `r2`: no tokens used."},
		{succeeded + `delivered {commit: "old"}`, "it changed nothing."},
		{succeeded + `delivered {}`, "nothing is left of the change"},
		{`state: RUN_STATE_FAILED reason: "task test failed" tasks {id: "test" state: TASK_STATE_FAILED reason: "exit 1"}`,
			"nothing was delivered (task test failed). `heddle retry r2` goes on from there.\n\n- **test** failed: exit 1"},
	} {
		got := Account(reply, 5, with(t, &heddlev1.Run{Id: "r2"}, tc.run), map[string]string{"edit": "Renamed it."})
		if !strings.HasPrefix(got, "Heddle, round 2 of 5, for a review by ada: "+tc.want) {
			t.Errorf("for %s: got %q", tc.run, got)
		}
	}
}

func TestAnAnswerCanDoNothingOnAForge(t *testing.T) {
	got := inert("Done @team, closes #12 and !3\n/merge\n<!-- key --> ![x](https://example.com/x) " + strings.Repeat("é", 1000))
	for _, live := range []string{"@team", "#12", "!3", "\n", "<!--", "![", "https://"} {
		if strings.Contains(got, live) {
			t.Errorf("%q is left in %q", live, got)
		}
	}
	if len(got) > 2*maxQuoteBytes {
		t.Errorf("it has %d bytes", len(got))
	}
}
