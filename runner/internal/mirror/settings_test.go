package mirror

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyCredentialsAreSecret(t *testing.T) {
	config := t.TempDir() + "/config"
	err := os.WriteFile(config, []byte(`[http]
	proxy = http://me:for-the-proxy@proxy.example
	extraHeader = X-Team: platform-engineering
	extraHeader = Authorization: Bearer first
[url "https://me:second@one.example/"]
	insteadOf = https://christopher.robinson@one.example/
[url "https://ghp_third0123456789abcdef@two.example/"]
	insteadOf = https://builder7@two.example/
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_COUNT", "0")
	settings, err := ReadSettings(t.Context())
	var got []string
	for _, secret := range settings.Secrets {
		got = append(got, secret.Value)
	}
	if want := []string{"first", "second", "ghp_third0123456789abcdef"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
