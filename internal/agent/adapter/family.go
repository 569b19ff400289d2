package adapter

import (
	"cmp"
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
	// serverFiles name MCP servers that it starts even when told to skip the project's config.
	serverFiles []string
	// loadsPluginsAnyway says that the same goes for the project's plugins.
	loadsPluginsAnyway bool
	// distrustsProject says that it keeps a project's files from reading variables and other files.
	distrustsProject bool
	// defaultAgent has the names under which a config can change its usual agent.
	defaultAgent []string
	// installDir is where its own installer puts it, below the home.
	installDir string
	// olderLogins are where its earlier versions kept keys and conversations, below the home.
	olderLogins []string
	// forced variables override the user's; defaults do not.
	forced, defaults []string
}

func (f family) traits() Traits {
	return Traits{
		Gateway:    true,
		GeminiAPI:  true,
		Listing:    []string{"models"},
		Skills:     SkillsByBridge,
		InstallDir: f.installDir,
		LocalFiles: f.localFiles(),
		Resumes:    true,
		forgets:    f.forgets,
		dialect: launch.Dialect{
			Formats:   launch.Options{"--format": "json"},
			Overrides: launch.Options{"--agent": "", "--attach": "", "--command": ""},
		},
		modelFlags:     []string{"-m", "--model"},
		producerPrefix: producerProvider + "/",
		prepareListing: func(r Request) (Listing, error) {
			p, err := f.prepare(r, "", nil)
			return Listing{Env: slices.Concat(p.access.env, p.env), Access: p.access, Tidy: p.tidy}, err
		},
		places:         func(getenv func(string) string) toolPlaces { return f.places(getenv, nil) },
		loginVariables: f.loginVariables,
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
	args.supply("--dir", r.inside(r.Dir))
	// Without a title the tool spends an unreported model call on one.
	args.supply("--title", r.Title)
	// Only the log tells of a call that is being retried.
	args.supply("--print-logs")
	args.supply("--log-level", "WARN")
	args.supplyModel(r.Model, f.traits().modelFlags)
	return args, moved
}

// modelSettings declare a model that comes from the gateway or a producer.
func (f family) modelSettings(r Request, model string) ([]setting, error) {
	switch {
	case r.GatewayURL == "" && r.Producer == nil:
		return nil, nil
	case strings.ContainsAny(model, "{}"): // The tools expand {env:NAME} and {file:PATH} anywhere in a config.
		return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL,
			"%q cannot be declared to %s: a model's name has no braces", model, f.name))
	case r.Producer != nil:
		return r.producerSettings(), nil
	}
	return modelAt(model, r.GatewayURL, compatiblePackage), nil
}

// prepared is a folder in which the tool can be started.
type prepared struct {
	env     []string
	sources sources
	access  Access
	billing Billing
	// relayed are the tool's own providers that it reaches through a relay.
	relayed []string
	// agent is the name of the read-only one, or empty.
	agent string
	// tidy undoes the preparation, and removes the tool's litter.
	tidy func()
}

func (f family) prepare(r Request, model string, settings []setting) (prepared, error) {
	configVariable := f.prefix + "CONFIG_CONTENT"
	badInline := func(err error) error {
		return new(failedf("%s is not a JSON object: %v; correct it or unset it", configVariable, err))
	}
	inline, err := parseObject([]byte(r.whole(configVariable)))
	if err != nil {
		return prepared{}, badInline(err)
	}
	sources := f.readSources(r, inline)
	access, relays, err := f.access(r, sources, model)
	if err != nil {
		return prepared{}, err
	}

	var relayed []string
	for _, s := range relays {
		relayed = append(relayed, s.path[1])
	}
	billing := f.billing(r, sources, model, relayed)

	var ro readOnly
	if r.ReadOnly {
		ro, err = f.readOnly(r, sources, inline)
		if err != nil {
			return prepared{}, err
		}
	}
	ro.config.merge(inline)
	forPlugin, err := f.addPlugin(r, sources, billing, &ro.config)
	if err != nil {
		return prepared{}, err
	}
	config, err := inlineConfig(ro.config, slices.Concat(ro.settings, relays, settings))
	if err != nil {
		return prepared{}, badInline(err)
	}
	// The tools trust PWD over their real folder.
	env := slices.Concat([]string{configVariable + "=" + config, "PWD=" + r.inside(r.Dir)}, f.env(),
		r.unset(f.defaults...), forPlugin)
	if r.ReadOnly {
		env = append(env, f.prefix+"DISABLE_PROJECT_CONFIG=1")
	}

	before := f.survey(r.Dir)
	restore, err := ro.hide(r.Dir)
	if err != nil {
		return prepared{}, err
	}
	tidy := func() {
		restore()
		before.removeLitter()
	}
	return prepared{
		env: env, sources: sources, access: access, billing: billing, relayed: relayed, agent: ro.agent, tidy: tidy,
	}, nil
}

func (f family) start(r Request) (*Session, error) {
	args, moved := f.commandLine(r)
	model, _ := args.value(f.traits().modelFlags...)
	settings, err := f.modelSettings(r, model)
	if err != nil {
		return nil, err
	}
	keeper, database, err := f.conversation(r, &args)
	if err != nil {
		return nil, err
	}
	p, err := f.prepare(r, model, append(settings, r.familySkills()...))
	if err != nil {
		return nil, err
	}
	t := &transcript{tool: f.name, request: r, retries: retries{abort: r.Abort, blind: true}, billing: p.billing}
	t.count.tell = r.Used
	t.mayBeRelayed = p.billing.Direct && len(p.relayed) > 0
	steps := newStepCounter(r, p, &t.count)
	if r.ReadOnly {
		args.add("--agent", p.agent)
	} else {
		name, _ := args.value("--agent")
		agent := f.agentOf(p.sources, name)
		t.stepLimit = cmp.Or(valueAt[int](agent, "steps"), valueAt[int](agent, "maxSteps"))
	}

	stdout := &lines{limit: maxEvent, line: t.readEvent, overlong: t.skipEvent}
	stderr := &lines{limit: maxWarning, overlong: func([]byte) {}, line: func(line []byte) {
		steps.read(line)
		t.readWarning(line)
	}}
	conclude := func(exit Exit) Outcome {
		stdout.flush()
		stderr.flush()
		steps.finish()
		p.tidy()
		exit.Stderr = withoutPluginLines(exit.Stderr)
		return Outcome{
			Answer:       t.answer.text.String(),
			Usage:        t.count.total(),
			Strict:       true,
			Reservations: refusals(f.name, t.refused),
			Kept:         keeper.kept(t.replied),
			Trouble:      t.trouble(exit),
		}
	}
	return &Session{
		Args: args, Env: append(p.env, database...), Access: p.access, Billing: p.billing, Adjustments: moved,
		Import: keeper.before, Stdout: stdout, Stderr: stderr, Conclude: conclude,
	}, nil
}
