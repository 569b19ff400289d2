package logs

import (
	"errors"
	"os"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAppendThatRacesWithTheEndLeavesNothing(t *testing.T) {
	root := t.TempDir()
	d := NewDir(root)
	write := func(attempt string) error {
		_, err := d.Append(t.Context(), attempt, heddlev1.OutputKind_OUTPUT_KIND_STDOUT, 0, []byte("line"))
		return err
	}
	first, second, running := d.Announce("ended"), d.Announce("ended"), d.Announce("running")
	if err := errors.Join(d.Remove("ended"), write("ended"), first(), write("ended"), second(), write("running"),
		running()); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(root); len(left) != 1 || left[0].Name() != "running" || len(d.writers) != 0 {
		t.Errorf("the folder has %v, and the writers are %v", left, d.writers)
	}
}
