package profile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

func parse(text, key string) (p *Profile, faults, warnings error) {
	bad, odd := &textfile.Report{File: "p"}, &textfile.Report{File: "p"}
	if root := yamlfile.Read([]byte(text), bad); root != nil {
		p = Read(root, key, nil, bad, odd)
	}
	return p, bad.Err(), odd.Err()
}

func TestEveryFieldIsRead(t *testing.T) {
	p, faults, warnings := parse(`name: 1.10
tier: Deep
ceiling_tier: deep
metadata: {floor_tier: balanced, owner: me}
aliases: {sonnet: a/s}
tiers: {FAST: a/f, deep: null}
gateway_modes: {deep: best}
roles:
  ops:
    model: faigate/m
    tool: {name: opencode, launch_command: "opencode run --title 'a b'", args: [--port, 1.10, "$HOME"]}
  worker: {tool: {}, capabilities: {can_observe_run: true}}
  reviewer: {pin: a/p, tool: null, capabilities: null}
  observer:
  chairman: {tool: kilo, capabilities: {can_approve_gate: yes, can_mutate_run_state: no}}
  scribe: {tool: {launch_command: /opt/bin/scribe -q}}
  editor: {tool: {name: claude, args: -p}, capabilities: {can_mutate_run_state: true}}
limits: {timeout: "90.5", max_retries: 2, on_model_failure: null, min_models_required: 3}
`, "")
	if faults != nil || fmt.Sprint(warnings) != `p:4: the profile's unknown key "metadata.owner" is ignored` {
		t.Fatalf("%v\n%v", faults, warnings)
	}
	s := p.Shared
	got := fmt.Sprintln(s.Name, p.Tier, p.Floor, p.Ceiling, s.Aliases, s.Tiers, s.GatewayModes, s.MinModelsRequired, p.Limits.Timeout, *p.Limits.MaxRetries)
	if want := "1.10 TIER_DEEP TIER_BALANCED TIER_DEEP map[sonnet:a/s] map[fast:a/f] map[deep:best] 3 1m30.5s 2\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	for name, want := range map[string]string{
		"ops":      `faigate/m||opencode|["opencode" "run" "--title" "a b" "--port" "1.10" "$HOME"]|true|false`,
		"worker":   `|||[]|false|false`,
		"reviewer": `|a/p||[]|false|true`,
		"observer": `|||[]|false|false`,
		"chairman": `||kilo|[]|false|true`,
		"scribe":   `||scribe|["/opt/bin/scribe" "-q"]|false|false`,
		"editor":   `||claude|["claude" "-p"]|true|false`,
	} {
		r := p.Roles[name]
		if got := fmt.Sprintf("%s|%s|%s|%q|%v|%v", r.Model, r.Pin, r.Tool, r.Launch, r.MayWrite, r.MayJudge); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAFaultIsReportedOnceAtItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"tier: huge": `tier must be fast, balanced or deep, not "huge"`,
		"metadata: {floor_tier: deep, ceiling_tier: fast}":                             "floor_tier deep is above ceiling_tier fast",
		"floor_tier: deep\nmetadata: {floor_tier: fast}":                               "floor_tier is deep, but metadata.floor_tier is fast",
		"roles: {a: {capabilities: {can_mutate_run_state: on, can_approve_gate: on}}}": "self-approval",
		"roles: {a: {capabilities: {can_approve_gate: maybe}}}":                        "must be true or false",
		`roles: {a: {tool: {name: t, launch_command: "t 'x"}}}`:                        "roles.a.tool.launch_command has an unbalanced quote",
		"roles: {a: {tool: {args: [x]}}}":                                              "roles.a.tool has no name",
		"roles: {a: {tool: opencode run}}":                                             "a command goes in launch_command",
		"roles: {a: {model: --auto}}":                                                  "would read as an option",
		"roles: {a: {pin: true}}":                                                      "must be the model to pin",
		"roles: [a]":                                                                   "roles must be a map",
		"tiers: {medium: a/b}":                                                         "tiers.medium is not a tier",
		"limits: {timeout: 0}":                                                         "limits.timeout must be more than zero",
		"limits: {max_retries: 101}":                                                   "above the limit of 100",
		"limits: {on_model_failure: ignore}":                                           "must be retry, skip or abort",
	} {
		_, err, _ := parse("name: n\n"+text, "")
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "p:2: ") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAKeyPicksOneOfSeveralProfiles(t *testing.T) {
	const two = "version: 1\nday: {name: Day}\nnight: {tier: fast}"
	for _, tc := range []struct{ text, key, want string }{
		{two, "day", "Day"},
		{two, "night", "night"},
		{two, "", "pick one, as in p#day"},
		{two, "dusk", `there is no profile "dusk"; the file has day, night`},
		{"only: {name: One}", "", "One"},
		{"name: one", "one", "one"},
		{"name: one", "two", `holds only the profile "one"`},
		{"roles: {ops: {}}\nextra: {a: b}", "", "has no name"},
		{"", "", "has no name"},
		{"[a]", "", "must be a map"},
	} {
		p, err, _ := parse(tc.text, tc.key)
		if err != nil && !strings.Contains(err.Error(), tc.want) || err == nil && p.Shared.Name != tc.want {
			t.Errorf("%q#%s: got %v, %v; want %s", tc.text, tc.key, p, err, tc.want)
		}
	}
}

func TestWordsSplitAsInAShellThatExpandsNothing(t *testing.T) {
	for command, want := range map[string][]string{
		"  a \t b\n":                 {"a", "b"},
		`a "" '' b"c d"'e'`:          {"a", "", "", "bc de"},
		`a\ b \' "\"\$\n" '\'`:       {"a b", "'", `"$\n`, `\`},
		"a \\\n b":                   {"a", "b"},
		"$HOME ~ * `x` $(y); é|z #c": {"$HOME", "~", "*", "`x`", "$(y);", "é|z", "#c"},
		`a "b`:                       nil,
		`a\`:                         nil,
	} {
		if got, err := SplitWords(command); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %q, %v", command, got, err)
		}
	}
}
