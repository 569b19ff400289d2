package schema

// Profile returns the schema of a profile file.
func Profile() *Schema {
	s := profiles()
	s.Draft = draft
	s.Title = "Heddle profile"
	s.Definitions = values()
	s.Definitions["profile"] = oneProfile()
	for _, onlyInPlans := range []string{"amount", "routing", "mode"} {
		delete(s.Definitions, onlyInPlans)
	}
	return s
}

// profiles tells one profile from a map of them as the reader does: by a name, by
// roles, or by having no map under a key that a profile does not know.
func profiles() *Schema {
	named := &Schema{Required: []string{"name"}, Properties: keys{"name": typed("string", "number", "boolean")}}
	noneInside := &Schema{Properties: keys{}, ByPattern: ignoredKeys(), Others: &Schema{Not: typed("object")}}
	for key := range oneProfile().Properties {
		noneInside.Properties[key] = &Schema{}
	}
	return &Schema{
		Description: "Which tool and model each role uses: one profile, or a map of them. Unknown keys are ignored.",
		Type:        []string{"object"},
		If:          either(named, given("roles"), noneInside),
		Then:        &Schema{AllOf: []*Schema{ref("profile"), named}},
		Else:        &Schema{ByPattern: ignoredKeys(), Others: &Schema{If: typed("object"), Then: ref("profile")}},
	}
}

func oneProfile() *Schema {
	floor := a("tier", "The lowest tier that routing may choose.")
	ceiling := a("tier", "The highest tier that routing may choose.")
	roles := section(nil).about(
		"The roles that tasks can name. ops, worker, reviewer, observer and chairman always exist.")
	roles.Others = role()
	return section(keys{
		"name":         a("text", "The profile's name. In a map of profiles, its key stands in."),
		"tier":         a("tier", "The tier of a role that names no model."),
		"floor_tier":   floor,
		"ceiling_tier": ceiling,
		"metadata": section(keys{"floor_tier": floor, "ceiling_tier": ceiling}).about(
			"Another place for floor_tier and ceiling_tier."),
		"roles":         roles,
		"aliases":       mapOf("text", "The model that a short name stands for, as in sonnet: PROVIDER/MODEL."),
		"tiers":         mapOf("text", "The model of each tier: fast, balanced and deep."),
		"gateway_modes": mapOf("text", "The gateway's mode for each tier. Default: eco, auto and premium."),
		"limits": section(keys{
			"timeout":             a("duration", "For one attempt of an agent, such as 10m or a number of seconds."),
			"max_retries":         a("count", "Further attempts after an agent's failure."),
			"on_model_failure":    a("onFailure", "What follows an agent's failure: retry (default), skip or abort."),
			"min_models_required": a("count", "How many distinct models the run should use."),
		}).about("Limits for the agents' tasks."),
	})
}

func role() *Schema {
	return section(keys{
		"model": a("text", "The role's model."),
		"pin":   a("text", "A model that routing never replaces."),
		"tool": section(keys{
			"name":           a("text", "The tool's name, such as opencode."),
			"launch_command": a("text", "The command that starts it. {{model}} stands for the model."),
			"args":           a("list", "Further words for that command."),
		}).orText().about("The agent tool: its name, or a map. Without one, the role works in place."),
		"observer": a("flag", "Accepted, and without effect: every role may read."),
		"capabilities": section(keys{
			"can_mutate_run_state": a("flag", "The role may write."),
			"can_approve_gate":     a("flag", "The role may judge a gate. It may not write as well."),
			"can_observe_run":      a("flag", "Accepted, and without effect: every role may read."),
		}).about("What the role may do. Whatever this does not grant is denied."),
	})
}
