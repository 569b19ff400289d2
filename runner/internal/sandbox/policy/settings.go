package policy

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file keeps the package managers' settings visible without their credentials. If they
// were hidden whole, a private package would be sought in a public registry.

// maxSettings is the size of the largest such file. A larger one is hidden.
const maxSettings = 1 << 20

var wellKnownSettings = []place{
	{names: []string{
		".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pip/pip.conf", ".pydistutils.cfg", ".condarc", ".mambarc",
		".m2/settings.xml", ".nuget/NuGet/NuGet.Config", ".gemrc", ".bundle/config", ".curlrc", ".wgetrc",
		".bazelrc", ".sbt/repositories",
	}},
	{"XDG_CONFIG_HOME", ".config", []string{
		"go/env", "pip/pip.conf", "uv/uv.toml", "pypoetry/config.toml", "pdm/config.toml", "pnpm/rc",
		"NuGet/NuGet.Config", "composer/config.json",
	}},
	{"CARGO_HOME", ".cargo", []string{"config", "config.toml"}},
	{"GRADLE_USER_HOME", ".gradle", []string{"gradle.properties"}},
}

var hostSettings = []string{
	"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/pip.conf", "/etc/uv/uv.toml",
	"/etc/maven/settings.xml",
}

var settingsVariables = []string{
	"NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "NPM_CONFIG_GLOBALCONFIG", "PIP_CONFIG_FILE", "UV_CONFIG_FILE",
	"GOENV", "CONDARC",
}

// settings has a rule for each file of settings that holds a credential.
func settings(r Request, gitFiles []string) (rules Rules) {
	paths := slices.Concat(pathsOf(wellKnownSettings, r), hostSettings, gitFiles)
	for _, name := range settingsVariables {
		paths = append(paths, r.getenv(name))
	}
	for _, rule := range rulesFor(Replace, paths...) {
		text, ok := readSettings(rule.Path)
		if len(text) > maxSettings {
			rules = append(rules, Rule{Path: rule.Path, Access: Hide})
		} else if rule.Content = WithoutCredentials(text, r.getenv); ok && !bytes.Equal(rule.Content, text) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func readSettings(path string) (text []byte, ok bool) {
	file, err := tree.FileContent(os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	if err != nil {
		return nil, false
	}
	defer file.Close()
	text, err = io.ReadAll(io.LimitReader(file, maxSettings+1))
	return text, err == nil
}

const (
	// secretName ends the name of a credential in npmrc, INI, TOML, YAML, JSON and properties files.
	secretName = `(?:(?i:token|passw(?:or)?d|passphrase|_pass|\.pass|secret|secret_?key|api[-_.]?key|access[-_.]?key` +
		`|_auth|authident|extraheader)|signingKey|BUNDLE_[A-Z0-9_]+__(?:COM|NET|ORG|IO|DEV|CO))`
	quotedValue = `"(?:[^"\\\n]|\\.)*"|'[^'\n]*'`
)

// In each of these, the second group is the credential.
var credentialPatterns = []func() *regexp.Regexp{
	lazy.Regexp(`(` + secretName + `["']?[ \t]*[=:][ \t]*)(` + quotedValue + `|[^\s"'{\[][^\r\n]*)()`),
	lazy.Regexp(`(?m)(` + secretName + `"?[ \t]+)(` + quotedValue + `)([ \t\r]*$)`), // Yarn 1
	lazy.Regexp(`(?m)(^[ \t]*-{0,2}user[ \t=]+"?[^:\s]+:)([^"\s]+)()`),              // curl
	lazy.Regexp(`(?i)(header[ \t=]+)("(?:authorization|[\w-]*(?:token|key)):[^"\n]*"|(?:authorization|[\w-]*(?:token|key)):[^\r\n]*)()`),
	lazy.Regexp(`(helper[ \t]*=[ \t]*)([^\r\n]*password=[^\r\n]*)()`), // A script for git, whose quotes must stay whole.
	lazy.Regexp(`(?i)(https?://)([^/\s"'<>,]+@)()`),
	lazy.Regexp(`(?is)(<(?:password|passphrase)>)(.*?)(</)`),
	lazy.Regexp(`(?is)(<name>[^<]*(?:token|authorization|key)[^<]*</name>\s*<value>)(.*?)(</)`),
	lazy.Regexp(`(?is)(<packageSourceCredentials>|<apikeys>)(.*?)(</packageSourceCredentials>|</apikeys>)`),
}

var variableReference = lazy.Regexp(`\$\{?(?:env\.)?([A-Za-z_][A-Za-z0-9_]*)`)

// WithoutCredentials returns a file of settings with each credential left empty. A proxy keeps
// its own, and so does a value that only names a variable which the task has.
func WithoutCredentials(text []byte, getenv func(string) string) []byte {
	var kept []byte
	end := 0
	for _, found := range findCredentials(string(text)) {
		value := string(text[found.from:found.to])
		if found.from < end || namesVariable(value, getenv) {
			continue
		}
		kept = append(kept, text[end:found.from]...)
		if value != "" && strings.ContainsAny(value[:1], `"'`) {
			kept = append(kept, `""`...)
		}
		end = found.to
	}
	return append(kept, text[end:]...)
}

type span struct{ from, to int }

// searched has what was found in each text, since searching one takes longer than all the rest of a policy.
var searched, _ = lru.New[string, []span](64) // It refuses only a size below one.

// findCredentials returns them in order, and of two that begin together the longer first.
func findCredentials(text string) []span {
	spans, known := searched.Get(text)
	if known {
		return spans
	}
	for _, pattern := range credentialPatterns {
		for _, match := range pattern().FindAllStringSubmatchIndex(text, -1) {
			found := span{match[4], match[5]}
			if lineStart := strings.LastIndexByte(text[:found.from], '\n') + 1; !isProxy(text[lineStart:found.from]) {
				spans = append(spans, found)
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	searched.Add(text, spans)
	return spans
}

var proxyName = lazy.Regexp(`(?i)^\s*(?:systemProp\.)?(?:https?|all|ftp)?[-_.]?proxy`)

func isProxy(lineStart string) bool { return proxyName().MatchString(lineStart) }

func namesVariable(value string, getenv func(string) string) bool {
	references := variableReference().FindAllStringSubmatch(value, -1)
	for _, reference := range references {
		if getenv(reference[1]) == "" {
			return false
		}
	}
	return len(references) > 0
}
