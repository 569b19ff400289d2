// Package webhook owns the posts that tell people of a run's end, a waiting
// approval or a trigger's trouble. The ledger stores each as a notice, and forgets it once
// it has been delivered, so one is sent at least once and nothing waits for the receiver.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	postPatience = 15 * time.Second
	// maxAge bounds what piles up for a receiver that is gone for good.
	maxAge = 7 * 24 * time.Hour
)

// Outbox is where the notices are.
type Outbox interface {
	// Notices returns the first of those whose key comes after this one.
	Notices(after []byte) ([]record.Keyed[*record.Notice], error)
	// Complete adds its tasks and its reservations to a finished run, if it is still there.
	Complete(run *heddlev1.Run) error
	// Delivered forgets a notice.
	Delivered(key []byte) error
}

// Hook is one receiver.
type Hook struct {
	url string
	key []byte
	// textOnly is for a chat service, which may take another field for its own.
	textOnly bool
	// page is the URL of the team's page, if there is one.
	page   string
	client http.Client
}

// New checks a receiver's address. No error or log repeats that, since chat
// services take the address for the credential.
func New(address, secret, format, page string) (*Hook, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" ||
		parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("--webhook must be an address such as https://chat.example.com/hooks/KEY")
	}
	if format != "" && format != "json" && format != "chat" {
		return nil, fmt.Errorf("--webhook-format is %.40q, and must be json or chat", format)
	}
	key, err := decodeSecret(secret)
	if err != nil {
		return nil, fmt.Errorf("--webhook-secret starts with %s, and must go on in base64", secretPrefix)
	}
	// A redirect would turn the post into a GET, and that would pass for a delivery.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := http.Client{Timeout: postPatience, CheckRedirect: stay}
	return &Hook{url: address, key: key, textOnly: format == "chat", page: page, client: client}, nil
}

// Run delivers until ctx ends. grew says that there are new notices, and failed
// is told of each post that was not taken.
func (h *Hook) Run(ctx context.Context, outbox Outbox, grew <-chan struct{}, logger hclog.Logger, failed func()) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.2, MaxInterval: 5 * time.Minute,
	}
	for ctx.Err() == nil {
		var again <-chan time.Time
		if err := h.deliver(ctx, outbox, logger); err == nil {
			pauses.Reset()
		} else if ctx.Err() == nil {
			failed()
			pause := pauses.NextBackOff()
			logger.Warn("the webhook has not taken a post", "error", err,
				"next_try_in", pause.Round(time.Second).String())
			again = time.After(pause)
		}
		select {
		case <-ctx.Done():
		case <-again:
		case <-grew:
		}
	}
}

// rejection is an answer that may concern only the one post.
type rejection struct{ error }

// deliver goes through the outbox once.
func (h *Hook) deliver(ctx context.Context, outbox Outbox, logger hclog.Logger) (refused error) {
	for after := []byte(nil); ; {
		page, err := outbox.Notices(after)
		if err != nil || len(page) == 0 {
			return errors.Join(err, refused)
		}
		for _, notice := range page {
			after = notice.Key
			if run := notice.Value.GetRun(); run.GetFinishedAt() != nil {
				if err := outbox.Complete(run); err != nil {
					return err
				}
			}
			m := messageOf(notice.Key, notice.Value)
			m.leadTo(h.page)
			err := h.post(ctx, m)
			if err != nil && ctx.Err() == nil && time.Since(m.Time) > maxAge {
				logger.Error("giving up on a post to the webhook", "run", m.Run, "text", m.Text, "error", err)
				err = nil
			}
			if err == nil {
				err = outbox.Delivered(notice.Key)
			}
			if _, own := errors.AsType[rejection](err); own {
				refused = err
			} else if err != nil {
				return err
			}
		}
	}
}

func (h *Hook) post(ctx context.Context, m message) error {
	var content any = m
	if h.textOnly {
		content = map[string]string{"text": m.Text}
	}
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header = http.Header{
		"Content-Type":      {"application/json"},
		"Webhook-Id":        {m.ID},
		"Webhook-Timestamp": {timestamp},
		"Webhook-Signature": {sign(h.key, m.ID, timestamp, body)},
	}
	response, err := h.client.Do(request)
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		return withAddress.Err
	} else if err != nil {
		return err
	}
	response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge ||
		code == http.StatusUnprocessableEntity:
		return rejection{fmt.Errorf("it answered %d", code)}
	default:
		return fmt.Errorf("it answered %d", code)
	}
}
