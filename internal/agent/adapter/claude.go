package adapter

import (
	"cmp"
	"io"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/core/launch"
)

func init() { register("claude", claude{}) }

// claude is Claude Code.
type claude struct{}

func (claude) traits() Traits {
	return Traits{
		BareNames: true,
		Skills:    SkillsByBridge,
		Resumes:   true,
		forgets:   claudeForgets,
		LocalFiles: []string{
			".claude/settings.json", ".claude/settings.local.json", ".claude/CLAUDE.md", ".claude/rules",
			"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md",
		},
		dialect: launch.Dialect{
			Formats:   launch.Options{"--output-format": "stream-json", "--input-format": "text"},
			Overrides: launch.Options{"--tools": "", "--mcp-config": "", "--setting-sources": ""},
			Grants: launch.Options{
				"--permission-mode": "plan", "--agent": "", "--allowedTools": "", "--allowed-tools": "", "--settings": "",
			},
		},
		modelFlags:     []string{"--model"},
		places:         claudePlaces,
		loginVariables: claudeLoginVariables,
	}
}

func (c claude) start(r Request) (*Session, error) {
	args := newCommandLine(r.Command)
	if !args.has("-p", "--print") {
		args.add("-p")
	}
	args.supply("--output-format", "stream-json")
	args.supply("--verbose")
	keeper, err := r.claudeConversation(&args)
	if err != nil {
		return nil, err
	}
	args.supplyModel(r.Model, c.traits().modelFlags)
	env := append(r.unset("DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1"), "DISABLE_AUTOUPDATER=1")
	if r.ReadOnly {
		more, err := r.claudeReadOnly(&args)
		if err != nil {
			return nil, err
		}
		env = append(env, more...)
	} else if !args.has("--permission-mode", "--dangerously-skip-permissions") {
		// Skipping the permissions altogether is refused to root.
		args.add("--permission-mode", "acceptEdits")
		if !args.has("--allowedTools", "--allowed-tools") {
			args.add("--allowedTools", "Bash,WebFetch,WebSearch")
		}
	}
	if r.AlsoWrite != "" {
		args.add("--add-dir", r.AlsoWrite)
	}
	args.add(r.claudeSkills()...)
	access, err := r.claudeAccess(&args)
	if err != nil {
		return nil, err
	}

	t := &claudeTranscript{request: r, retries: retries{abort: r.Abort}, tasks: newClaudeTasks()}
	t.count.tell = r.Used
	billing, telemetry, err := r.claudeBilling(access, &t.count)
	if err != nil {
		return nil, err
	}
	env = append(env, telemetry...)
	t.tellsOfCalls = telemetry != nil

	litter := surveyClaude(r)
	stdout := &lines{limit: maxEvent, line: t.read, overlong: t.skip}
	conclude := func(exit Exit) Outcome {
		stdout.flush()
		t.count.setStreamed(t.usage())
		stranded, doubts := litter.clear()
		return Outcome{
			Answer:       t.answer.text.String(),
			Usage:        t.count.total(),
			Model:        t.model,
			Reservations: append(t.reservations(), doubts...),
			Kept:         keeper.kept(t.message != ""),
			Trouble:      cmp.Or(t.trouble(exit), stranded),
		}
	}
	return &Session{
		Args: args, Env: env, Access: access, Billing: billing, InHome: keeper.inHome,
		Stdout: stdout, Stderr: io.Discard, Conclude: conclude,
	}, nil
}

// claudeSkills are flags that add to any others of their names.
func (r Request) claudeSkills() []string {
	program, args, ok := r.skillBridge()
	if !ok {
		return nil
	}
	// Without alwaysLoad the model would have to search for the tools first.
	config := `{"mcpServers":{` + quoted(skillserver.Name) + `:{"command":` + program + `,"args":[` + args +
		`],"alwaysLoad":true}}}`
	flags := []string{"--mcp-config", config, "--allowedTools", "mcp__" + skillserver.Name}
	for _, dir := range r.AlsoRead {
		flags = append(flags, "--add-dir", dir)
	}
	return flags
}
