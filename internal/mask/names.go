package mask

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	secretName = regexp.MustCompile(`(?i)SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(TOKEN|API_?KEY)(_|$)|(^|_)(KEY|PASS|PAT|AUTH)(_|$)`)
	// These say where a secret is, or which one to use.
	pointerName = regexp.MustCompile(`(?i)_(FILE|PATH|DIR|SOCK|URL|ID|NAME|TYPE|METHOD|HELPER)$|^GIT_CONFIG_KEY_|^GOOGLE_APPLICATION_CREDENTIALS$`)
)

// Suspects returns what looks secret in an environment of NAME=VALUE entries:
// the values whose names suggest it, and the passwords in URLs.
func Suspects(environ []string) []string {
	var values []string
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if secretName.MatchString(name) && !pointerName.MatchString(name) {
			values = append(values, value)
		} else if address, err := url.Parse(value); err == nil {
			if password, ok := address.User.Password(); ok {
				_, escaped, _ := strings.Cut(address.User.String(), ":")
				values = append(values, password, escaped)
			}
		}
	}
	return values
}
