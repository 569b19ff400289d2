package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/builtin"
	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file is for the commands that talk to a producer from this process.

// steps shows what an agent does. Each write is one of its events.
type steps struct{ show.Screen }

func (s steps) Write(line []byte) (int, error) {
	var event builtin.Event
	if json.Unmarshal(line, &event) == nil && (event.Type == builtin.CallStarted || event.Type == builtin.Notice) {
		s.Say("  %.200s", plain.Line(event.Tool+" "+event.Text))
	}
	return len(line), nil
}

// conversation is one with a producer, whose steps and cost are shown on a screen.
// When that producer's endpoint fails, the next takes over.
type conversation struct {
	// producers has the current one first.
	producers []producer.WithKey
	equip     func(*builtin.Config)
	screen    show.Screen
	secrets   mask.Secrets

	// agent is nil until the first question.
	agent *builtin.Agent
	// soFar is all that was said, for a producer that takes over.
	soFar strings.Builder
	used  *heddlev1.Usage
}

// converseWith starts one. equip gives each producer's agent its tools. Close it after use.
func (a *app) converseWith(producers []producer.WithKey, equip func(*builtin.Config)) *conversation {
	secrets := mask.Suspects(os.Environ())
	for _, p := range producers {
		secrets = append(secrets, p.Key)
	}
	return &conversation{producers: producers, equip: equip, screen: a.err, secrets: mask.New(secrets...)}
}

func (c *conversation) startAgent(ctx context.Context) {
	config := builtin.For(c.producers[0].Producer, c.producers[0].Key)
	config.Served = chat.AskWindow(ctx, config.Endpoint, true)
	config.Secrets = c.secrets.Values()
	config.Events = steps{c.screen}
	c.equip(&config)
	c.agent = builtin.New(config)
}

// partner names the current producer and its model.
func (c *conversation) partner() string {
	return fmt.Sprintf("%s (%s)", c.producers[0].GetName(), c.producers[0].GetModel())
}

// ask says whose endpoint an error came from.
func (c *conversation) ask(ctx context.Context, text string) (answer string, _ error) {
	if c.agent == nil {
		c.startAgent(ctx)
	}
	c.soFar.WriteString(text)
	for {
		reply, err := c.agent.Ask(ctx, text)
		c.used = usage.Sum(c.used, reply.Usage)
		answer = c.secrets.Hide(reply.Answer)
		if _, endpoint := errors.AsType[*chat.Error](err); !endpoint {
			fmt.Fprintf(&c.soFar, "\n\n# Your answer\n\n%s\n\n# My reply\n\n", answer)
			return answer, err
		}
		err = fmt.Errorf("producer %s at %s: %w", c.producers[0].GetName(), c.producers[0].GetBaseUrl(), err)
		if len(c.producers) == 1 {
			return answer, fmt.Errorf("%w; check it with `heddle producer list`, or choose another with --model", err)
		}
		c.agent.Close()
		c.producers = c.producers[1:]
		text = c.soFar.String()
		c.startAgent(ctx)
		c.screen.Say("warning: %v\nGoing on with %s.", err, c.partner())
	}
}

func (c *conversation) close() {
	if c.agent != nil {
		c.agent.Close()
	}
	if c.used != nil {
		c.screen.Say("The model used %s.", usage.Text(c.used))
	}
}
