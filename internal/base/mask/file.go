package mask

import (
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// MaxFileBytes is the size of the largest file that is taken to hold settings or a key.
const MaxFileBytes = 1 << 20

var (
	privateKey  = lazy.Regexp(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?-----END [A-Z ]*-----`)
	urlPassword = lazy.Regexp(`[a-z][a-z0-9+.-]*://[^\s/:@"']*:([^\s/"']+)@`)
	// quotedSetting is a name and a quoted value, as in JSON, YAML, TOML and most languages.
	quotedSetting = lazy.Regexp(`([\w.-]+)["']?[ \t]*(?:=>|:=|[:=])\s*("(?:[^"\\]|\\.)*"|'[^']*')`)
	// bareSetting is a line of .env, .npmrc, YAML or an INI file.
	bareSetting = lazy.Regexp(`(?m)^[ \t]*(?:export[ \t]+|-[ \t]+|//\S*:)?([\w.-]+)[ \t]*[:=][ \t]*([^\s"'][^\r\n]*)`)
	xmlSetting  = lazy.Regexp(`<([\w.-]+)>([^<>\s]+)</`)
	// netrcSetting is a password in .netrc, where only a space follows the name.
	netrcSetting = lazy.Regexp(`\b(password)[ \t]+(\S+)`)
	// reference stands for a secret that is kept elsewhere.
	reference = lazy.Regexp(`^(\$\{[^}]*\}|\$[A-Z_]+|\$\(.*\)|\{(env|file):.*\}|\{\{.*\}\})$`)
	// publicName is that of a value which is meant to be built into a web page.
	publicName  = lazy.Regexp(`(?i)PUBLIC|PUBLISHABLE|^(VITE|REACT_APP|VUE_APP|GATSBY)_`)
	wordInCamel = lazy.Regexp(`([a-z0-9])([A-Z])`)
	// extraSecretName has names that files use, and variables do not.
	extraSecretName = lazy.Regexp(`(?i)^authorization$|(^|_)(pwd|dsn|salt)$`)
)

// settingsExtensions are those of files in which a value needs no quotes. In code it would be an expression.
var settingsExtensions = []string{
	"", ".env", ".ini", ".cfg", ".conf", ".cnf", ".config", ".properties", ".yaml", ".yml", ".toml", ".txt", ".sh",
	".local", ".vars", ".secret", ".secrets",
}

// InFile returns what looks secret in a file of settings or keys: private keys,
// passwords in URLs, values whose names suggest it, and a token that stands alone.
func InFile(name string, content []byte) []Secret {
	text, base := string(content), path.Base(name)
	if strings.ContainsRune(text, 0) {
		return nil
	}
	s := fileSearch{file: name, dotenv: strings.HasPrefix(base, ".env") || strings.HasSuffix(base, ".env")}
	for _, key := range privateKey().FindAllString(text, -1) {
		s.add("a private key", strings.ReplaceAll(key, `\n`, "\n"))
	}
	for _, match := range urlPassword().FindAllStringSubmatch(text, -1) {
		s.add("a password", match[1])
		s.add("a password", percentDecoded(match[1]))
	}
	for _, match := range quotedSetting().FindAllStringSubmatch(text, -1) {
		s.setting(match[1], unquoted(match[2]))
	}
	for _, match := range xmlSetting().FindAllStringSubmatch(text, -1) {
		s.setting(match[1], match[2])
	}
	if s.dotenv || slices.Contains(settingsExtensions, path.Ext(strings.TrimPrefix(base, "."))) {
		for _, match := range bareSetting().FindAllStringSubmatch(text, -1) {
			value, _, _ := strings.Cut(match[2], " #")
			s.setting(match[1], strings.TrimSpace(value))
		}
	}
	if strings.HasSuffix(base, "netrc") {
		for _, match := range netrcSetting().FindAllStringSubmatch(text, -1) {
			s.setting(match[1], match[2])
		}
	}
	if token := strings.TrimSpace(text); len(s.found) == 0 && isLoneToken(base, token) {
		s.add("the key", token)
	}
	return s.found
}

// isLoneToken reports whether the whole of a file is a key, as that of Rails' master.key is.
func isLoneToken(base, text string) bool {
	const longestToken = 4096
	if len(text) > longestToken || strings.ContainsAny(text, " \t\n\"'{") ||
		strings.Contains(strings.TrimRight(text, "="), "=") {
		return false
	}
	return looksRandom(text) || secretName().MatchString(asVariable(base))
}

type fileSearch struct {
	file string
	// dotenv says that any value may be a secret, whatever its name.
	dotenv bool
	found  []Secret
}

func (s *fileSearch) setting(name, value string) {
	variable := asVariable(name)
	switch {
	case publicName().MatchString(variable):
	case strings.EqualFold(name, "key") && !looksRandom(value): // More often that of a map.
	case strings.EqualFold(name, "authorization"):
		s.add(name, value[strings.LastIndexByte(value, ' ')+1:]) // Without "Bearer".
	case s.dotenv && looksRandom(value) && !strings.HasSuffix(variable, "_ID"),
		(secretName().MatchString(variable) || extraSecretName().MatchString(variable)) &&
			!pointerName().MatchString(variable):
		s.add(name, value)
	}
}

func (s *fileSearch) add(name, value string) {
	known := func(other Secret) bool { return other.Value == value }
	if len(value) >= MinLength && !reference().MatchString(value) && !slices.ContainsFunc(s.found, known) {
		s.found = append(s.found, Secret{Name: name + " in " + s.file, Value: value, Suspected: true})
	}
}

// asVariable spells a name such as clientSecret or api-key as that of a variable.
func asVariable(name string) string {
	return strings.NewReplacer("-", "_", ".", "_").Replace(wordInCamel().ReplaceAllString(name, "${1}_$2"))
}

func unquoted(quoted string) string {
	var text string
	if json.Unmarshal([]byte(quoted), &text) == nil {
		return text
	}
	return quoted[1 : len(quoted)-1]
}

func percentDecoded(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}
