package adapter

import (
	"crypto/rand"
	"io"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/launch"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// family is opencode or one of its forks. They share a command line, a config
// format and an event stream.
type family struct {
	name string
	// prefix starts the names of its variables.
	prefix string
	// The project's config files have these names, at its top and in these folders.
	configNames, configFolders []string
	// ruleFiles are the project's other sources of rules and instructions.
	ruleFiles []string
	// plugins are the npm packages that it installs into those folders.
	plugins []string
	// installDir is where its own installer puts it, below the home.
	installDir string
	// forced variables override the user's; defaults do not.
	forced, defaults []string
}

func (f family) traits() Traits {
	return Traits{
		Gateway:    true,
		Listing:    []string{"models"},
		ListingEnv: f.env(),
		Skills:     SkillsByBridge,
		InstallDir: f.installDir,
		LocalFiles: f.localFiles(),
		dialect: launch.Dialect{
			Formats:   launch.Options{"--format": "json"},
			Overrides: launch.Options{"--agent": "", "--attach": "", "--command": ""},
		},
		modelFlags:     []string{"-m", "--model"},
		producerPrefix: producerProvider + "/",
		tidy:           func(dir string) func() { return f.survey(dir).removeLitter },
	}
}

// familyInstructions are the files of which the tools take the first that a project has.
var familyInstructions = []string{"AGENTS.md", "CLAUDE.md", "CONTEXT.md"}

func (f family) localFiles() []string {
	files := slices.Concat(f.configNames, f.ruleFiles, familyInstructions)
	for _, folder := range f.configFolders {
		for _, name := range slices.Concat(f.configNames, []string{"agent", "agents"}) {
			files = append(files, folder+"/"+name)
		}
	}
	return files
}

func (family) render(w io.Writer) io.WriteCloser { return newRenderer(w, describeEvent) }

func (f family) env() []string {
	return append([]string{
		f.prefix + "DB=:memory:", // Launches that share a database race on its schema.
		f.prefix + "DISABLE_AUTOUPDATE=1",
		f.prefix + "DISABLE_SHARE=1",
	}, f.forced...)
}

func (f family) commandLine(r Request) (args commandLine, moved []*heddlev1.Adjustment) {
	args = newCommandLine(r.Command)
	// The tool would take "exec" for a folder, and exit with 0 having done nothing.
	if len(args) > 0 && args[0] == "exec" {
		args[0] = "run"
		moved = append(moved, &heddlev1.Adjustment{Kind: "launch_command", From: f.name + " exec", To: f.name + " run"})
	}
	args.supplySubcommand("run")
	args.supply("--format", "json")
	args.supply("--auto")
	args.supply("--dir", r.Dir)
	// Without a title the tool spends an unreported model call on one.
	args.supply("--title", r.Title)
	// Only the log tells of a call that is being retried.
	args.supply("--print-logs")
	args.supply("--log-level", "WARN")
	args.supplyModel(r.Model, f.traits().modelFlags)
	return args, moved
}

func (f family) start(r Request) (*Session, error) {
	args, moved := f.commandLine(r)
	var settings []setting
	if r.ReadOnly {
		// Configs merge, so a project could loosen an agent whose name it knew.
		agent := "heddle-read-only-" + strings.ToLower(rand.Text()[:12])
		args.add("--agent", agent)
		settings = append(settings, setting{[]string{"agent", agent}, readOnlyAgent})
	}
	if model, _ := args.value(f.traits().modelFlags...); r.GatewayURL != "" || r.Producer != nil {
		// The tools expand {env:NAME} and {file:PATH} anywhere in a config.
		if strings.ContainsAny(model, "{}") {
			return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL, "%q cannot be declared to %s: a model's name has no braces", model, f.name))
		}
		if r.Producer != nil {
			settings = append(settings, r.producerSettings()...)
		} else {
			settings = append(settings, gatewaySettings(model, r.GatewayURL)...)
		}
	}
	settings = append(settings, r.familySkills(args)...)
	configVariable := f.prefix + "CONFIG_CONTENT"
	users, _ := r.getenv(configVariable)
	config, err := inlineConfig(users, settings)
	if err != nil {
		return nil, new(failedf("%s is not a JSON object: %v; correct it or unset it", configVariable, err))
	}
	// The tools trust PWD over their real folder.
	env := slices.Concat([]string{configVariable + "=" + config, "PWD=" + r.Dir}, f.env(), r.unset(f.defaults...))

	before := f.survey(r.Dir)
	t := &transcript{tool: f.name, request: r, retries: retries{abort: r.Abort, blind: true}}
	stdout := &lines{limit: maxEvent, line: t.readEvent, overlong: t.skipEvent}
	stderr := &lines{limit: maxWarning, line: t.readWarning, overlong: func([]byte) {}}
	return &Session{Args: args, Env: env, Adjustments: moved, Stdout: stdout, Stderr: stderr, Conclude: func(exit Exit) Outcome {
		stdout.flush()
		stderr.flush()
		before.removeLitter()
		return Outcome{Answer: t.answer.text.String(), Usage: t.usage, Strict: true, Trouble: t.trouble(exit)}
	}}, nil
}
