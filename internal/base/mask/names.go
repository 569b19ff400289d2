package mask

import (
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

var (
	secretName = lazy.Regexp(
		`(?i)SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(TOKEN|API_?KEY)(_|$)|(^|_)(KEY|PASS|PAT|AUTH)(_|$)|` +
			`^MYSQL_PWD$|^(BW|OP)_SESSION`)
	// These say where a secret is, or which one to use.
	pointerName = lazy.Regexp(
		`(?i)_(FILE|PATH|DIR|SOCK|URL|ID|NAME|TYPE|METHOD|HELPER)$|^GIT_CONFIG_KEY_|^GOOGLE_APPLICATION_CREDENTIALS$`)
	// A switch such as SKIP_AUTH=1 holds no secret, whatever it is called.
	switchValue = lazy.Regexp(`(?i)^(|0|1|true|false|yes|no|on|off)$`)
	// These give a secret away under any name: a well-known token, a header, a webhook, a config with a key.
	secretValue = lazy.Regexp(`^((sk-|[rs]k_live_|gh[opsur]_|github_pat_|glpat-|xox[abp]-)[\w-]{20,}$|` +
		`(?i:authorization: *(basic|bearer|token) )|https://hooks\.slack\.com/|\s*\{(?s:.*)"apiKey" *: *"[^{"])`)
	// urlLogin matches the scheme and the login of each URL in a text.
	urlLogin = lazy.Regexp(`([a-zA-Z][a-zA-Z0-9+]*)://([^/\s"?#]+)@`)
	// passwordSetting matches the start and the value of a password in a URL's query or a connection string.
	passwordSetting = lazy.Regexp(`(?i)((?:[?&; ]password|;pwd|;AccountKey|;SharedAccessKey)=)([^&;\s"']+)`)
	// javaPassword is masked but stays, since a build's proxy or trust store needs it.
	javaPassword = lazy.Regexp(`-D[\w.]*[Pp]assword=([^\s"']+)`)
)

// LooksSecret reports whether all of a variable's value seems to be a secret.
func LooksSecret(name, value string) bool {
	return isSuspect(name, value) && !switchValue().MatchString(value)
}

func isSuspect(name, value string) bool {
	return secretName().MatchString(name) && !pointerName().MatchString(name) ||
		secretValue().MatchString(value) || strings.Contains(value, "PRIVATE KEY-----")
}

// Suspects returns the values of NamedSuspects.
func Suspects(environ []string) (values []string) {
	for _, secret := range NamedSuspects(environ) {
		values = append(values, secret.Value)
	}
	return values
}

// NamedSuspects returns what looks secret in an environment of NAME=VALUE entries:
// the values that suggest it, or whose names do, and the passwords in URLs and connection strings.
func NamedSuspects(environ []string) (secrets []Secret) {
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if isSuspect(name, value) {
			secrets = append(secrets, Secret{name, value, true})
			continue
		}
		for _, password := range passwordsIn(value) {
			if plain := percentDecoded(password); plain != password {
				secrets = append(secrets, Secret{name, plain, true})
			}
			secrets = append(secrets, Secret{name, password, true})
		}
	}
	return secrets
}

func passwordsIn(text string) (passwords []string) {
	for _, match := range urlLogins(text) {
		if password := passwordIn(match[1], match[2]); password != "" {
			passwords = append(passwords, password)
		}
	}
	for _, match := range passwordSettings(text) {
		passwords = append(passwords, match[2])
	}
	if strings.Contains(text, "-D") {
		for _, match := range javaPassword().FindAllStringSubmatch(text, -1) {
			passwords = append(passwords, match[1])
		}
	}
	return passwords
}

// WithoutPasswords returns text without the logins of those URLs in it that have a password,
// and with an empty password in each query and connection string.
func WithoutPasswords(text string) string {
	for _, match := range urlLogins(text) {
		if passwordIn(match[1], match[2]) != "" {
			text = strings.Replace(text, match[0], match[1]+"://", 1)
		}
	}
	for _, match := range passwordSettings(text) {
		text = strings.Replace(text, match[0], match[1], 1)
	}
	return text
}

func passwordSettings(text string) [][]string {
	if !strings.Contains(text, "=") {
		return nil
	}
	return passwordSetting().FindAllStringSubmatch(text, -1)
}

func urlLogins(text string) [][]string {
	if !strings.Contains(text, "@") {
		return nil
	}
	return urlLogin().FindAllStringSubmatch(text, -1)
}

// passwordIn returns the secret part of a URL's login. Registries and forges also take a
// token in place of the user's name.
func passwordIn(scheme, login string) string {
	user, password, _ := strings.Cut(login, ":")
	if strings.Contains(scheme, "http") && looksRandom(user) && !looksRandom(password) {
		return user
	}
	return password
}
