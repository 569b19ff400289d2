package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
)

// message is the body of a post.
type message struct {
	// ID is the same when a post is repeated.
	ID    string    `json:"id"`
	Type  string    `json:"type"`
	Time  time.Time `json:"time"`
	Text  string    `json:"text"`
	Run   string    `json:"run"`
	Name  string    `json:"name"`
	Owner string    `json:"owner"`
	State string    `json:"state"`
	// Reason is for a run that has ended, and the others for an approval.
	Reason   string `json:"reason,omitempty"`
	Task     string `json:"task,omitempty"`
	Question string `json:"question,omitempty"`
	Round    uint32 `json:"round,omitempty"`
}

func messageOf(notice *record.Notice) message {
	run := notice.GetRun()
	m := message{
		ID:       fmt.Sprint(run.GetId(), "-", run.GetLastSeq()),
		Time:     notice.GetTime().AsTime(),
		Run:      run.GetId(),
		Name:     run.GetName(),
		Owner:    run.GetOwner(),
		State:    run.GetState().String(),
		Reason:   run.GetReason(),
		Task:     notice.GetTask(),
		Question: notice.GetQuestion(),
	}
	subject := fmt.Sprintf("Run %s (%s, by %s)", m.Run, inert(m.Name), inert(m.Owner))
	if m.Task != "" {
		m.Type = "approval.waiting"
		m.Round = max(notice.GetRound(), 1) // A notice that an earlier release stored has none.
		m.Text = fmt.Sprintf("%s waits for `heddle approve %s %s --round %d`: %s",
			subject, m.Run, inert(m.Task), m.Round, inert(m.Question))
		return m
	}
	m.Type, m.Text = "run.finished", fmt.Sprintf("%s %s after %s",
		subject, words.Of(run.GetState()), plain.Duration(m.Time.Sub(run.GetSubmittedAt().AsTime())))
	if m.Reason != "" {
		m.Text += ": " + inert(m.Reason)
	}
	if usage.Tokens(run.GetUsage()) > 0 {
		m.Text += " (" + usage.Text(run.GetUsage()) + ")"
	}
	return m
}

// inert keeps a user's text from making a chat service mention people or hide a link.
func inert(text string) string {
	const wordJoiner = "\u2060"
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@"+wordJoiner, "](",
		"]"+wordJoiner+"(").Replace(fmt.Sprintf("%.500s", plain.Line(text)))
}

// secretPrefix marks a secret that is written in base64, as Standard Webhooks has it.
const secretPrefix = "whsec_"

// EncodeSecret returns a key in the form that receivers take.
func EncodeSecret(key []byte) string { return secretPrefix + base64.StdEncoding.EncodeToString(key) }

func decodeSecret(secret string) ([]byte, error) {
	if encoded, ok := strings.CutPrefix(secret, secretPrefix); ok {
		return base64.StdEncoding.DecodeString(encoded)
	}
	return []byte(secret), nil
}

func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
