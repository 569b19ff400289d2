package environ

import (
	"slices"
	"strings"
	"testing"
)

func TestWhichVariablesPass(t *testing.T) {
	const token = "ghp_0123456789abcdefghij0123"
	model := func(name, _ string) bool { return name == "MODEL_KEY" }
	laptop := Policy{Inherit: true}
	passed := func(name string) Policy { return Policy{Secret: []string{name}} }
	plain := func(name string) Policy { return Policy{Plain: []string{name}} }
	named := func(names ...string) Wish { return Wish{Secrets: names, HasSecrets: true, Confined: true} }
	const same, none = "(as it is)", "(not at all)"
	for _, tc := range []struct {
		policy         Policy
		wish           Wish
		variable, want string
	}{
		{laptop, Wish{}, "EDITOR=vi", same},
		{laptop, Wish{}, "NPM_TOKEN=short", none},
		{laptop, Wish{}, "SKIP_AUTH=1", same},
		{laptop, Wish{}, "GH=" + token, none},
		{laptop, Wish{}, `OPENCODE_CONFIG_CONTENT={"apiKey": "k"}`, none},
		{laptop, Wish{}, `OPENCODE_CONFIG_CONTENT={"apiKey": "{env:K}"}`, same},
		{laptop, Wish{}, "GIT_CONFIG_VALUE_0=AUTHORIZATION: basic eDp5", ""},
		{laptop, named("NPM_TOKEN"), "NPM_TOKEN=short", same},
		{laptop, Wish{SandboxOff: true}, "NPM_TOKEN=short", same},
		{laptop, Wish{SandboxOff: true, HasSecrets: true}, "NPM_TOKEN=short", none},
		{laptop, Wish{SandboxOff: true, Reserved: model}, "MODEL_KEY=held", none},
		{laptop, Wish{Secrets: []string{"MODEL_KEY"}, Reserved: model}, "MODEL_KEY=held", same},

		{laptop, Wish{}, "PIP_INDEX_URL=https://me:p@ss@pypi.example/simple", "https://pypi.example/simple"},
		{laptop, Wish{}, "GOPROXY=https://a:b@one.example,https://c:d@two.example|direct", "https://one.example,https://two.example|direct"},
		{laptop, Wish{}, "GOPROXY=https://one.example,https://c:d@two.example", "https://one.example,https://two.example"},
		{laptop, Wish{}, "npm_config_registry=https://" + token + "@npm.example/@org", "https://npm.example/@org"},
		{laptop, Wish{}, "REMOTE=ssh://git@example.com/x", same},
		{laptop, named(), "https_proxy=http://me:pass@proxy.example", same},

		{laptop, Wish{Confined: true}, "SSH_AUTH_SOCK=/tmp/ssh/agent", none},
		{laptop, Wish{}, "SSH_AUTH_SOCK=/tmp/ssh/agent", same},
		{laptop, Wish{Confined: true, Opened: []string{"/tmp/ssh"}}, "SSH_AUTH_SOCK=/tmp/ssh/agent", same},
		{laptop, Wish{Confined: true, Opened: []string{"/tmp/ss"}}, "SSH_AUTH_SOCK=/tmp/ssh/agent", none},
		{laptop, named("DISPLAY"), "DISPLAY=:0", same},

		{passed("OPAQUE"), Wish{}, "OPAQUE=value", same},
		{passed("OPAQUE"), named(), "OPAQUE=value", none},
		{passed("OPAQUE"), named("OPAQUE"), "OPAQUE=value", same},
		{passed("MODEL_KEY"), Wish{Reserved: model}, "MODEL_KEY=held", none},
		{plain("NPM_TOKEN"), Wish{}, "NPM_TOKEN=short", same},
		{plain("NPM_TOKEN"), named(), "NPM_TOKEN=short", none},
		{plain("EDITOR"), named(), "EDITOR=vi", same},
	} {
		env, _ := tc.policy.Apply([]string{tc.variable})
		s, err := env.Select(tc.wish)
		got := none
		if slices.Contains(s.Variables, tc.variable) {
			got = same
		} else if len(s.Variables) > 0 {
			_, got, _ = strings.Cut(s.Variables[0], "=")
		}
		if err != nil || got != tc.want || slices.Contains(s.Withheld, tc.variable) == (got == same) {
			t.Errorf("%s with %+v passes %s, want %s; withheld %v; %v", tc.variable, tc.wish, got, tc.want, s.Withheld, err)
		}
	}
}

func TestAPlanGetsNoVariableThatTheOperatorKeeps(t *testing.T) {
	for name, advice := range map[string]string{"MODEL_KEY": "--pass-env MODEL_KEY", "HEDDLE_TOKEN": "no task is given"} {
		env, _ := Policy{}.Apply(own)
		if _, err := env.Select(Wish{Secrets: []string{name}}); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
