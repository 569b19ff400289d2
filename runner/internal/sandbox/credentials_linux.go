package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/runner/internal/sandbox/layer"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// dropSetupsCredentials takes what only setup was given out of its home, which the tasks get.
func (a *Attempt) dropSetupsCredentials(s start, request policy.Request, layers ...layer.Layer) (err error) {
	if secrets := a.setupSecrets(s); len(secrets) > 0 {
		for _, l := range layers {
			err = errors.Join(err, l.Rewrite(without(secrets)))
		}
	}
	if len(s.asked.GetRead()) > 0 {
		given := policy.For(request).Rules
		request.Read = nil
		others := policy.For(request).Rules
		scrub := func(text []byte) []byte {
			return policy.WithoutCredentials(text, func(name string) string { return environ.Lookup(s.process.Env, name) })
		}
		for _, l := range layers {
			err = errors.Join(err, l.Conceal(given, others, scrub))
		}
	}
	if err != nil {
		return fmt.Errorf("take the credentials out of setup's home: %w", err)
	}
	return nil
}

// setupSecrets returns the values that setup has, and that the task is not to find in its home.
func (a *Attempt) setupSecrets(s start) (values []string) {
	for _, name := range a.lease.GetWorkspace().GetSecrets().GetNames() {
		value := environ.Lookup(s.process.Env, name)
		if len(value) >= mask.MinLength && !slices.Contains(a.lease.GetTask().GetSecrets().GetNames(), name) {
			values = append(values, value)
		}
	}
	return values
}

// without returns an edit that takes secrets out of a file.
func without(secrets []string) func([]byte) []byte {
	return func(content []byte) []byte {
		for _, secret := range secrets {
			content = bytes.ReplaceAll(content, []byte(secret), nil)
		}
		return content
	}
}
