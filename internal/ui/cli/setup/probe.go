package setup

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

// greetTimeout leaves a local server time to load the model.
const greetTimeout = 2 * time.Minute

// greet sends the shortest request that is like an agent's. It offers a tool,
// since a model that takes none can do no task.
func greet(ctx context.Context, to chat.Endpoint) error {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	tool := chat.Tool{
		Name:        "note",
		Description: "Keep a note.",
		Parameters:  json.RawMessage(`{"type":"object","properties":{"text":{"type":"string"}}}`),
	}
	_, err := chat.NewClient(to).Complete(ctx, []chat.Message{
		{Role: chat.User, Content: "Answer with the one word OK."},
	}, []chat.Tool{tool}, func() {})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no whole answer came within %v", greetTimeout)
	}
	return err
}
