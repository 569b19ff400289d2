// Package runner is Heddle's runner, for a program that embeds one. It executes a
// controller's tasks on this machine: it dials out, supervises every process that
// a task starts, and keeps each result on disk until the controller has answered it.
// Whoever may submit a run can execute anything here, as this process's user.
//
// A program that calls [Run] must call [Init] first in main.
package runner

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/agent/acp"
	"github.com/heddle-run/heddle/internal/agent/builtin"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/inventory"
	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/attempt"
	"github.com/heddle-run/heddle/runner/internal/producers"
	"github.com/heddle-run/heddle/runner/internal/repos"
	"github.com/heddle-run/heddle/runner/internal/sandbox"
	"github.com/heddle-run/heddle/runner/internal/session"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

// minFree is the free space below which a runner takes no work.
const minFree = 32 << 20

// Init must be the first call in main, and in TestMain. A runner starts copies of
// its own program, to supervise processes and to be the built-in agent. In such a
// copy Init never returns. Otherwise it returns at once.
func Init() {
	builtin.Init()
	acp.Init()
	supervise.Init()
	sandbox.Init()
	skillserver.Init()
}

// Run serves tasks until ctx ends, and then stops them, reports them as lost and
// returns nil. [Config.Drain] ends it gently. It waits for a controller that is
// away, and returns a refusal by the controller with its gRPC status.
//
// On Linux, Run makes the calling process a child subreaper. If a task kills its
// supervisor, the runner ends what was orphaned, and would take a child that the
// program itself has started in a new session for part of that.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	forges, credentials, err := openForges(ctx, &cfg)
	if err != nil {
		return err
	}
	policy := environ.Policy{
		Kept:       credentials,
		Inherit:    cfg.Laptop != nil,
		Plain:      cfg.Env,
		Secret:     cfg.SecretEnv,
		JoinToken:  cfg.JoinToken,
		SandboxOff: cfg.Sandbox == heddlev1.SandboxMode_SANDBOX_MODE_OFF,
	}
	env, err := policy.Apply(os.Environ())
	if err != nil {
		return configError{err}
	}
	for _, warning := range env.Warnings {
		cfg.Logger.Warn(warning)
	}
	search, err := toolSearch(&cfg, env)
	if err != nil {
		return err
	}
	dir, unlock, err := lockFolder(ctx, cfg.Dir)
	if err == nil {
		defer unlock()
		cfg.Dir = dir
		h := attempt.NewHost(dir, env, inventory.New(search), cfg.Logger)
		h.Repos = repos.New(cfg.grants(), forges, cfg.mirrors())
		err = serve(ctx, &cfg, h)
	}
	switch {
	case errors.Is(err, session.ErrDismissed) && cfg.Laptop != nil: // Its one run has ended.
		return disk.RemoveAll(dir)
	case ctx.Err() != nil:
		return nil
	}
	return err
}

// onClose calls f if c is closed before release has returned.
func onClose(c <-chan struct{}, f func()) (release func()) {
	released := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-c:
			f()
		case <-released:
		}
	})
	return sync.OnceFunc(func() {
		close(released)
		watching.Wait()
	})
}

// gatewayURL prefers what --env gives the tasks to the runner's own variable.
func gatewayURL(env environ.Environment) string {
	const name = "FAIGATE_BASE_URL"
	for _, variable := range env.Variables {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return os.Getenv(name)
}

// serve completes h and puts it to work.
func serve(ctx context.Context, cfg *Config, h *attempt.Host) (err error) {
	if h.Spool, err = spool.Open(cfg.Dir); err != nil {
		return err
	}
	defer h.Spool.Close()
	h.GatewayURL = gatewayURL(h.Environment)
	h.Roster = producers.New(keys.Dir(cfg.KeyDir), h.Environment.Secrets)
	h.Roster.Sole = cfg.Laptop != nil
	if count := h.Spool.Damaged(); count > 0 {
		cfg.Logger.Warn("skipped damaged records; a task that they named may run again", "folder", cfg.Dir, "count", count)
	}
	outbox, err := h.Recover()
	if err != nil {
		return err
	}
	closeCaches, err := openCaches(ctx, cfg, h, outbox)
	if err != nil {
		return err
	}
	defer closeCaches()
	h.OpenSandbox(sandbox.Config{
		Mode:    cfg.Sandbox,
		State:   cfg.stateDirs(),
		Caches:  cfg.buildCaches(),
		PortDir: filepath.Join(cfg.poolDir(), "ports"),
	})
	defer h.Sandbox.Close()
	confinement := h.Sandbox.Describe()
	if confinement.GetProblem() != "" {
		cfg.Logger.Warn("tasks do not get the full sandbox; `heddle doctor` gives the step to it",
			"level", confinement.GetLevel(), "reason", confinement.GetProblem())
	}
	if why := confinement.GetOpenSockets(); why != "" {
		cfg.Logger.Warn("tasks can leave the sandbox by a socket of the host, such as Docker's", "reason", why)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Until it has started, a runner holds nothing that draining could wait for.
	started := onClose(cfg.Drain, stop)
	defer started()

	conn, err := connect(ctx, cfg)
	if err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer conn.hangUp()
	name := conn.name
	h.Name = name
	h.Controller = conn

	hello := &heddlev1.Hello{
		Protocol: link.Protocol, Version: version.String(), Name: name, MachineId: host.MachineID(),
		Slots: uint32(cfg.Slots), Labels: host.Labels(name), Features: feature.Supported(), Sandbox: confinement,
		Repos: cfg.Repos, OnDemand: cfg.ExitWhenIdle > 0,
	}
	maps.Copy(hello.Labels, cfg.Labels)
	if cfg.Laptop != nil {
		hello.OnlyRun = cfg.Laptop.Run
	}
	h.Tools.Refresh(ctx, time.Now())
	started()
	if ctx.Err() != nil {
		return nil
	}
	undelivered, err := session.Serve(ctx, session.Config{
		Host:         h,
		Hello:        hello,
		Outbox:       outbox,
		Learn:        conn.learn,
		CheckDisks:   cfg.checkDisks,
		Drain:        cfg.Drain,
		ExitWhenIdle: cfg.ExitWhenIdle,
	})
	if err == nil && cfg.ExitWhenIdle > 0 && undelivered == 0 {
		return leave(ctx, cfg, conn)
	}
	return err
}

// checkDisks says why there is no room for more work.
func (c *Config) checkDisks() error {
	if err := disk.CheckFree(c.Dir, minFree); err != nil || c.poolDir() == c.Dir {
		return err
	}
	return disk.CheckFree(c.poolDir(), minFree)
}
