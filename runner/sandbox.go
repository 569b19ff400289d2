package runner

import (
	"errors"
	"os"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/sandbox"
)

// TrySandbox says how well a runner in this process could confine its tasks, with its state on the
// filesystem of dir. It sets a sandbox up there, and removes it. The program must call [Init].
func TrySandbox(dir string) (_ *heddlev1.RunnerSandbox, err error) {
	if dir, err = tree.RealPath(dir); err != nil {
		return nil, err
	}
	if dir, err = os.MkdirTemp(dir, ".heddle-trial-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, disk.RemoveAll(dir)) }()
	machine := sandbox.Open(sandbox.Config{
		Mode:      heddlev1.SandboxMode_SANDBOX_MODE_ON,
		Dir:       dir,
		NoticeDir: func(int) string { return "" },
		State:     []string{dir},
		Variables: os.Environ(),
	})
	defer machine.Close()
	return machine.Describe(), nil
}
