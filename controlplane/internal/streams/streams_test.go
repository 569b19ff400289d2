package streams

import (
	"context"
	"strings"
	"testing"
)

func TestRunnerThatReadsNothingIsCutOff(t *testing.T) {
	var registry Registry
	s := registry.Open(t.Context())
	defer registry.Close(s)
	for range maxQueued + 10 {
		s.Send(heartbeat)
	}
	if err := context.Cause(s.ctx); err == nil || !strings.Contains(err.Error(), "not reading") ||
		len(s.queue) != maxQueued {
		t.Errorf("%d messages are queued, and the stream has ended with %v", len(s.queue), err)
	}
}
