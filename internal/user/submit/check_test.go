package submit

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"
	"testing"
)

func TestCheckEndsWithItsContext(t *testing.T) {
	// Reading a pipe that nobody writes to stands for any step that takes long.
	pipe := filepath.Join(t.TempDir(), "plan.yaml")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Check(ctx, nil, Source{File: pipe}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
