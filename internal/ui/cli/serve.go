package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/ui/web"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/wire/laptop"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner"
)

// serverGCPercent gives up a little speed for memory. Most of a large controller's heap is
// plans and connections, and most of a runner's is trees, which no collection frees.
const serverGCPercent = 45

func collectGarbageSooner() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(serverGCPercent)
	}
}

// serveController tells opened how the start went, and then serves until ctx ends.
func serveController(ctx context.Context, homeDir home.Dir, config controlplane.Config, opened func(error)) (err error) {
	var server *controlplane.Server
	config.Dir = homeDir.ControllerDir()
	if err = homeDir.Make(config.Dir); err == nil {
		config.Socket, err = homeDir.Socket()
	}
	if err == nil {
		server, err = controlplane.Open(ctx, config)
	}
	opened(err)
	if err != nil && ctx.Err() != nil {
		return nil // It was stopped while it joined or moved its blobs, and the next start goes on.
	} else if err != nil {
		return err
	}
	config.Logger.Info("listening", "addresses", strings.Join(server.Addresses(), ","), "socket", config.Socket,
		"version", version.String(), "pid", os.Getpid())
	if err = server.Serve(ctx); err == nil {
		config.Logger.Info("stopped")
	}
	return err
}

func (a *app) controllerCommand() *cobra.Command {
	var config controlplane.Config
	var log logFlags
	var join joinFlags
	var page web.Team
	config.SessionLifetime = controlplane.DefaultSessionLifetime
	certLifetime := period(controlplane.DefaultCertificateLifetime)
	config.Retention = defaultRetention
	listen := word(":7480")
	lostAfter := period(controlplane.DefaultLostAfter)
	config.Poll = controlplane.DefaultPoll
	webhookFormat := oneOf{words: []string{"json", "chat"}}
	cmd := a.command(&cobra.Command{
		Use:   "controller",
		Short: "Serve runners and clients",
		Long: `Serve runners and clients over TLS, with all state in HEDDLE_HOME. Commands on
this machine with the same HEDDLE_HOME reach it as its admin, without a login.

Stopping it interrupts no task: runners keep their results until it is back.`,
		Example: "  heddle controller\n  heddle controller --listen :7480 --advertise build.example.com\n" +
			"  heddle controller --ui :7443 --ui-cert cert.pem --ui-key key.pem",
	}, withHome(func(ctx context.Context, homeDir home.Dir, _ []string) (err error) {
		config.CertificateLifetime = time.Duration(certLifetime)
		config.Listen = string(listen)
		config.LostAfter = time.Duration(lostAfter)
		config.WebhookFormat = webhookFormat.String()
		config.Logger = log.logger("controller", a.err)
		if config.JoinToken, err = join.token(); err != nil {
			return err
		}
		collectGarbageSooner()
		return caller.FromStatus(serveWithPage(ctx, homeDir, config, page))
	}))
	cmd.Flags().Var(&listen, "listen", "the `ADDR` to serve")
	cmd.Flags().StringSliceVar(&config.Advertise, "advertise", nil,
		"an `ADDR` to put in join tokens, in place of this machine's own (repeatable)")
	log.add(cmd)
	join.add(cmd, "controller")
	cmd.Flags().Var((*word)(&config.Blobs), "blobs",
		"keep files and logs at this `URL`, s3://BUCKET/PREFIX, with the AWS_* variables")
	cmd.Flags().BoolVar(&config.Cluster, "cluster", false,
		"become the first node of a cluster, with all history; it needs --blobs")
	cmd.Flags().StringVar(&config.Name, "name", "", "the node's `NAME` in a cluster (default: the host's)")
	pageFlags(cmd, &page, &config)
	cmd.Flags().StringVar(&config.Metrics, "metrics", "",
		"an `ADDR` on which to serve /metrics to Prometheus, in plain HTTP")
	cmd.Flags().StringVar(&config.Webhook, "webhook", "",
		"a `URL` to post to when a run ends, an approval waits, a limit is reached or a trigger has a problem")
	cmd.Flags().Var(&webhookFormat, "webhook-format", "post the whole event, or for a chat service only its text")
	cmd.Flags().StringVar(&config.WebhookSecret, "webhook-secret", "",
		"the `SECRET` that signs those posts (default: one in the controller's folder)")
	cmd.Flags().Var(&certLifetime, "cert-lifetime",
		"how long a member's certificate lasts; it is renewed when half of that has passed")
	cmd.Flags().Var((*age)(&config.Retention), "retention", "how long a finished run is kept; 0 is for ever")
	cmd.Flags().Var(&lostAfter, "lost-after", "how long a runner may be silent before its attempts are lost")
	cmd.Flags().Var((*period)(&config.Poll), "poll", "how often a runner looks at a forge for labels and pull requests")
	return cmd
}

func (a *app) runnerCommand() *cobra.Command {
	var (
		config        runner.Config
		name          word
		log           logFlags
		join          joinFlags
		slots         count
		sandbox       choice[heddlev1.SandboxMode]
		labels, tools = pairs{}, pairs{bareKeys: true}
		agents        pairs
	)
	cmd := a.command(&cobra.Command{
		Use:   "runner",
		Short: "Run a controller's tasks on this machine",
		Long: `Run a controller's tasks on this machine. The token is needed only the first time.
Tasks run in a sandbox. Unless that is strict, a plan can turn it off, so whoever
may submit a run can execute anything here, as this user.

Tasks get HOME, PATH and the locale, proxy, certificate and XDG settings, and
whatever --env and --pass-env add.

On TERM or Ctrl-C it finishes the tasks that it holds, takes no more, and exits.
A second one stops those tasks.`,
		Example: "  heddle runner --join TOKEN\n  heddle runner --slots 4 --label gpu=yes --pass-env ANTHROPIC_API_KEY",
	}, withHome(func(ctx context.Context, homeDir home.Dir, _ []string) (err error) {
		// A token's file is best removed once it has served.
		config.JoinToken, err = join.token()
		if err != nil && (!errors.Is(err, fs.ErrNotExist) || !homeDir.HasRunner()) {
			return err
		}
		config.Dir = homeDir.RunnerDir()
		config.KeyDir = homeDir.KeyDir()
		config.Name = string(name)
		config.Slots = int(slots)
		config.Sandbox = sandbox.value
		config.Hidden = []string{string(homeDir)}
		config.Labels = labels.values
		config.Tools = tools.values
		config.ACP = agents.values
		config.Logger = log.logger("runner", a.err)
		draining, drain := context.WithCancel(context.Background())
		defer drain()
		config.Drain = draining.Done()
		a.drain.Store(&drain)
		collectGarbageSooner()
		return caller.FromStatus(runner.Run(ctx, config))
	}))
	flags := cmd.Flags()
	log.add(cmd)
	join.add(cmd, "runner")
	flags.Var(&name, "name", "the `NAME` to join under (default: the host's)")
	flags.Var(&slots, "slots", "how many tasks run at once (default: by CPUs and memory)")
	flags.Var(&sandbox, "sandbox",
		"on (default) confines tasks; strict also takes none that asks for more than the default")
	flags.Var(&labels, "label", "a label for runs_on (repeatable)")
	flags.Var(&tools, "tool", "an agent tool as `NAME[=PATH]`, beside the known ones on PATH (repeatable)")
	flags.Var(&agents, "acp", "an agent that speaks the Agent Client Protocol, as `NAME=COMMAND` (repeatable)")
	flags.StringArrayVar(&config.Env, "env", nil, "a variable for tasks, as `NAME[=VALUE]` (repeatable)")
	flags.StringArrayVar(&config.SecretEnv, "pass-env", nil,
		"the `NAME` of a secret for tasks, kept out of their output and files (repeatable)")
	flags.StringArrayVar(&config.ToolPath, "tool-path", nil,
		"a `DIR` to search for tools, and to put on tasks' PATH (repeatable)")
	flags.BoolVar(&config.FindTools, "find-tools", false, "add the folders of npm and version managers to --tool-path")
	flags.StringArrayVar(&config.Repos, "repo", nil,
		"fetch and push the repositories whose URLs start with `PREFIX`, with this user's git credentials (repeatable)")
	flags.Var((*period)(&config.ExitWhenIdle), "exit-when-idle",
		"leave the fleet and exit after this long without a task; each start then needs a token")
	forgeFlag(cmd, &config)
	cacheFlags(cmd, &config)
	return cmd
}

func forgeFlag(cmd *cobra.Command, config *runner.Config) {
	cmd.Flags().StringArrayVar(&config.Forges, "forge", nil, "a server as `KIND=URL`: github, gitlab or gitea, "+
		"with its token in GITHUB_TOKEN, GITLAB_TOKEN or GITEA_TOKEN (repeatable)")
}

func cacheFlags(cmd *cobra.Command, config *runner.Config) {
	config.CacheSize = runner.DefaultCacheSize
	config.CacheAge = runner.DefaultCacheAge
	cmd.Flags().Var((*size)(&config.CacheSize), "cache-size", "how much disk idle checkouts and fetched files may keep")
	cmd.Flags().Var((*period)(&config.CacheAge), "cache-age", "how long an unused checkout or fetched file is kept")
}

// joinFlags give a service its join token.
type joinFlags struct{ text, file word }

func (f *joinFlags) add(cmd *cobra.Command, kind string) {
	flags := cmd.Flags()
	flags.Var(&f.text, "join", "a `TOKEN` of the kind "+kind)
	flags.Var(&f.file, "join-file", "a `FILE` that holds the token, which keeps it out of the process list")
	cobra.CheckErr(flags.SetAnnotation("join", rivalFlag, []string{"join-file"}))
	cobra.CheckErr(flags.SetAnnotation("join-file", rivalFlag, []string{"join"}))
}

func (f *joinFlags) token() (string, error) {
	switch {
	case f.file == "":
		return string(f.text), nil
	case f.text != "":
		return "", caller.Invalid("give the token with --join or with --join-file, not both")
	}
	return readToken(string(f.file))
}

func readToken(name string) (string, error) {
	text, err := readText(name)
	if err != nil {
		return "", caller.Invalid("--join-file: %w", err)
	}
	token := strings.TrimSpace(text)
	if token == "" {
		return "", caller.Invalid("%s is empty; put a token from `heddle token create` in it", name)
	}
	return token, nil
}

func (a *app) backgroundController() *cobra.Command {
	return a.command(&cobra.Command{
		Use: home.ControllerCommand + " HOME", Hidden: true,
	}, func(ctx context.Context, args []string) error {
		homeDir := home.Dir(args[0])
		opened := home.BecomeController()
		retention, err := laptopRetention()
		if err != nil {
			opened(err)
			return err
		}
		return serveController(ctx, homeDir, controlplane.Config{
			Laptop:    laptop.NewController(homeDir.AnyRunnerAlive),
			Retention: retention,
			Logger:    newLogger("controller", homeDir.Log(home.ControllerCommand)),
		}, opened)
	})
}

func (a *app) backgroundRunner() *cobra.Command {
	var given runner.Config
	cmd := a.command(&cobra.Command{
		Use: home.RunnerCommand + " HOME RUN", Hidden: true,
	}, func(ctx context.Context, args []string) error {
		homeDir := home.Dir(args[0])
		run := args[1]
		return homeDir.BecomeRunner(run, func(options home.RunnerOptions) error {
			socket, err := homeDir.Socket()
			if err != nil {
				return err
			}
			logger := newLogger("runner", homeDir.Log(home.RunnerCommand)).With("run", run)
			logger.Info("started", "pid", os.Getpid())
			// Its run waits for its start, in which a heap of a few megabytes would be collected many times.
			time.AfterFunc(time.Second, collectGarbageSooner)
			return caller.FromStatus(runner.Run(ctx, runner.Config{
				Dir:       homeDir.RunDir(run),
				KeyDir:    homeDir.KeyDir(),
				Slots:     options.Slots,
				Sandbox:   options.Sandbox,
				Hidden:    []string{string(homeDir)},
				Logger:    logger,
				CacheSize: given.CacheSize,
				CacheAge:  given.CacheAge,
				Forges:    given.Forges,
				ACP:       options.ACP,
				Laptop: &laptop.Runner{
					Socket:       socket,
					IdentityFile: options.IdentityFile,
					Run:          run,
					Pool:         homeDir.PoolDir(),
					Tools:        options.Tools,
					Repo:         options.Repo,
				},
			}))
		})
	})
	forgeFlag(cmd, &given)
	cacheFlags(cmd, &given)
	return cmd
}
