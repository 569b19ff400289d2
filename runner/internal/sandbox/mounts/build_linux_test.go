package mounts

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

func TestAFolderBesideTheCheckoutMayGoBeforeItIsMounted(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can mount without a process of its own")
	}
	host, err := os.MkdirTemp("/var/lib", "heddle-test-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(host)
	gone, stays := filepath.Join(host, "gone"), filepath.Join(host, "stays")
	if err := errors.Join(os.Mkdir(gone, 0o755), os.WriteFile(stays, nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	rules := policy.Rules{{Path: "/", Access: policy.Read}}.
		With(policy.Rule{Path: filepath.Join(host, "project"), Access: policy.Write, Source: t.TempDir()})
	layout := Layout{Stage: t.TempDir()}
	for _, m := range Plan(policy.Policy{Rules: rules}, Host{Temp: t.TempDir()}) {
		if policy.Within(m.Target, host) {
			layout.Mounts = append(layout.Mounts, m)
		}
	}

	err = errors.Join(os.Remove(gone), thread.Spend(func() error {
		if err := Build(layout); err != nil {
			return err
		}
		_, beside := os.Stat(stays)
		_, checkout := os.Stat(filepath.Join(host, "project"))
		return errors.Join(beside, checkout)
	}))
	if err != nil {
		t.Error(err)
	}
}
