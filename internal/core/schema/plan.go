package schema

import "maps"

// Plan returns the schema of a plan file.
func Plan() *Schema {
	// A placeholder can stand for any single value.
	definitions := values(matching(`\{\{(item|vars\..+)\}\}`))
	definitions["profile"], definitions["profiles"] = oneProfile(), profiles()
	definitions["sandbox"] = sandbox()
	definitions["service"] = service()
	shared := sharedTaskKeys()
	own := keys{
		"id": a("text",
			"The task's name: letters, digits and _, and after the first character also -.:+@. Unique, ignoring case."),
		"run":      a("text", "A script for sh, or for the interpreter in its #! line. It fails when any command does."),
		"prompt":   a("text", "The task for an agent. With no tool and no role, a producer does it."),
		"approval": a("text", "The question for a person, who approves or rejects. It is a gate."),
	}
	items := &Schema{AllOf: []*Schema{ref("list")}, MinItems: 1}
	found := closed(keys{"from": a("text", "The task whose stdout or answer lists the items.")})
	found.Type = []string{"object"}
	found.Required = []string{"from"}
	own["for_each"] = either(items, found).about("Repeats the task for each item, which {{item}} stands for.")
	maps.Copy(own, shared)
	task := &Schema{
		Type: []string{"object"}, Properties: own, Closed: true,
		AllOf: []*Schema{given("id")}, OneOf: []*Schema{given("run"), given("prompt"), given("approval")},
	}
	return &Schema{
		Draft: draft, Title: "Heddle plan", Description: "A graph of tasks for coding agents, commands and people.",
		Type: []string{"object"}, Required: []string{"tasks"}, Closed: true, ByPattern: ignoredKeys(), Definitions: definitions,
		Properties: keys{
			"name":         a("text", "The run's name in listings. Default: the file's name."),
			"objective":    a("text", "Text that every agent is given."),
			"max_parallel": a("count", "The most tasks that run at once. Default: 0, no limit."),
			"routing":      a("routing", "How a task's model is chosen: pin (default), auto or hybrid."),
			"profile": either(ref("text"), closed(nil), ref("profiles")).about(
				"Which tool and model each role uses: FILE or FILE#KEY from the plan's folder, or the profile itself."),
			"vars": mapOf("list", "Values or lists for {{vars.NAME}}, which --var NAME=VALUE overrides."),
			"defaults": closed(shared).about(
				"Keys for every task. A task's own key replaces the default; env, runs_on and sandbox merge by name."),
			"tasks": {Description: "The tasks. Each has an id, and one of run, prompt and approval.",
				Type: []string{"array"}, MinItems: 1, Items: task},
			"budget": closed(keys{
				"usd":    a("amount", "The most dollars to spend."),
				"tokens": a("amount", "The most tokens to use, in and out together."),
			}).about("Stops the run once its agents have used this much."),
			"deliver": closed(keys{
				"branch":       a("text", "The branch to push. Default: heddle/ and the plan's name."),
				"pull_request": a("pull_request", "Opens one: draft or ready. Default: none."),
				"rounds":       a("count", "How often Heddle may mend that pull request by itself. Default: 5."),
			}).about("Has a runner push the change once the run has passed."),
			"workspace": closed(keys{
				"repo": a("text", "The URL of a repository that a runner fetches, in place of a folder of yours."),
				"ref":  a("text", "The branch, tag or commit to work on. Default: the default branch, or your working tree."),
				"path": a("text",
					"The folder to work on, from the plan's folder. Default: the enclosing repository."),
				"mode": a("mode", "snapshot (default): each attempt gets a copy. direct: "+
					"tasks run in the folder itself. none: each attempt gets an empty folder."),
				"setup": a("text",
					"A script that runs before an attempt, unless all that it made is there unchanged."),
				"cache":        a("list", "Paths that are kept between attempts. No new file lands there."),
				"setup_inputs": a("list", "Paths whose change makes setup run again."),
				"include":      a("list", "Ignored files that tasks need, such as .env. They travel, and never land."),
				"secrets":      a("list", "Variables of the runner that setup may have, and no task."),
				"sandbox":      a("sandbox", "How the sandbox of setup differs from the default, or off."),
				"shared":       sharedPaths(),
				"history": a("history",
					"How much git history a checkout has: full (default), a number of commits, or none."),
			}).orText().about("The folder to work on: a path, or a map."),
		},
	}
}

// sharedTaskKeys are those that defaults can set too.
func sharedTaskKeys() keys {
	return keys{
		"role":      a("text", "A role of the profile, which gives the tool, the model and what the task may do."),
		"tool":      a("text", "The agent tool, such as opencode, kilo, claude or codex."),
		"model":     a("text", "The model to use. Default: the role's, or the tool's own."),
		"strengths": a("list", "What its model should be good at, such as long-context. Advisory."),
		"skills":    a("list", "The skills that the agent is pointed to. Advisory."),
		"fallback":  a("list", "Models to use, in order, when a quota runs out."),
		"needs":     a("list", "Tasks that must succeed first."),
		"after":     a("list", "Tasks that must end first, in any way."),
		"writes": a("list",
			"Files, folders and ** patterns that it may change. Default: everything for an agent, otherwise nothing."),
		"protect":   a("list", "Paths at which it may not add, change or remove a file, even inside writes."),
		"scratch":   a("list", "Paths that may change, but are not claimed and do not land."),
		"gate":      a("flag", "Makes the task a read-only judge. Nothing that needs a failed gate starts."),
		"rework":    a("count", "How often a gate's failing verdict goes back to the agents that it covers."),
		"panel":     a("list", "The models that each judge an agent's gate."),
		"verify":    a("text", "A shell command that must pass after the work."),
		"artifacts": a("list", "Files to keep from the attempt."),
		"inputs": a("list",
			"Tasks whose artifacts it is given, at their own paths. It needs them, unless they are in after."),
		"candidates":     a("list", "How many agents try it at once, or the model of each. One's change lands."),
		"pick":           a("text", "The brief of the judge who chooses among the candidates that pass."),
		"plans":          a("flag", "It writes further tasks to the file $HEDDLE_PLAN, within its own writes and sandbox."),
		"recheck":        a("flag", "false leaves its verdict or its verify out of the final check."),
		"runs_on":        mapOf("text", "Labels that the runner must have. os, arch and name always exist."),
		"env":            mapOf("text", "Variables for the task's processes."),
		"timeout":        a("duration", "For one attempt, such as 90s, 10m or a number of seconds. Default: 30m."),
		"idle_timeout":   a("duration", "The longest silence; 0 is no limit. Default: 15m for an agent."),
		"queue_timeout":  a("duration", "The longest wait while no connected runner could take the task. Default: 1h."),
		"answer_timeout": a("duration", "How long its agent's question waits for an answer; 0 lets it ask none. Default: 24h."),
		"approvers":      a("list", "Who alone may decide an approval, by the names that their tokens fixed."),
		"max_retries":    a("count", "Further attempts after a failure. 0 means never started twice."),
		"allow_failure":  a("flag", "If the task fails, it lands nothing and what needs it goes on."),
		"secrets":        a("list", "The names of the runner's variables that it may have, although they look secret."),
		"sandbox":        a("sandbox", "How its sandbox differs from the default, or off."),
		"services": either(ref("service"), &Schema{Type: []string{"array", "null"}, Items: ref("service")}).about(
			"Servers that are up before the work, and until verify has ended."),
		"complexity": either(ref("tier"), closed(keys{
			"points":   a("count", "The size of the work."),
			"criteria": a("count", "How many acceptance criteria it has."),
			"depth":    a("count", "How long a chain of tasks it needs."),
		})).about("What auto and hybrid routing go by: fast, balanced or deep, or a map of numbers."),
	}
}

func sharedPaths() *Schema {
	regenerate := closed(keys{"regenerate": a("text", "A script that makes the files anew after a merge.")})
	regenerate.Required = []string{"regenerate"}
	paths := mapOf("text", "Files that any task that writes may change with no claim, each with how changes are merged.")
	paths.Others = either(matching("^(union|merge|manifest)$"), regenerate)
	return paths
}

func sandbox() *Schema {
	return either(ref("flag"), closed(keys{
		"read":    a("list", "Hidden paths of the runner's machine that it may read. Each starts with / or ~/."),
		"write":   a("list", "Paths of the runner's machine that it may change. Each starts with / or ~/."),
		"ports":   a("list", "The ports of servers on the host's loopback that it may reach."),
		"network": a("list", "What else it may reach: all (default), none, or host names, *.suffixes and IP addresses."),
	}))
}

func service() *Schema {
	return &Schema{
		Type: []string{"object"}, Closed: true, AllOf: []*Schema{given("run"), given("port")},
		Properties: keys{
			"run":  a("text", "A script for sh that serves until it is stopped."),
			"port": a("count", "It is up once this port of the task's loopback takes connections."),
		},
	}
}
