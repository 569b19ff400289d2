package mask

import (
	"net/url"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

var (
	secretName = lazy.Regexp(
		`(?i)SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(TOKEN|API_?KEY)(_|$)|(^|_)(KEY|PASS|PAT|AUTH)(_|$)`)
	// These say where a secret is, or which one to use.
	pointerName = lazy.Regexp(
		`(?i)_(FILE|PATH|DIR|SOCK|URL|ID|NAME|TYPE|METHOD|HELPER)$|^GIT_CONFIG_KEY_|^GOOGLE_APPLICATION_CREDENTIALS$`)
)

// Suspects returns the values of NamedSuspects.
func Suspects(environ []string) (values []string) {
	for _, secret := range NamedSuspects(environ) {
		values = append(values, secret.Value)
	}
	return values
}

// NamedSuspects returns what looks secret in an environment of NAME=VALUE entries:
// the values whose names suggest it, and the passwords in URLs.
func NamedSuspects(environ []string) (secrets []Secret) {
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if secretName().MatchString(name) && !pointerName().MatchString(name) {
			secrets = append(secrets, Secret{name, value, true})
		} else if address, err := url.Parse(value); err == nil {
			if password, ok := address.User.Password(); ok {
				_, escaped, _ := strings.Cut(address.User.String(), ":")
				secrets = append(secrets, Secret{name, password, true}, Secret{name, escaped, true})
			}
		}
	}
	return secrets
}
