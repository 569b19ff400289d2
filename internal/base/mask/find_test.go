package mask

import (
	"errors"
	"strings"
	"testing"
	"testing/iotest"
)

func holds(t *testing.T, secret Secret, text string) bool {
	t.Helper()
	finder := Secrets{}.Named(secret).With("another-value").Finder()
	if finder == nil {
		return false
	}
	found, err := finder.Find(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return len(found) > 0 && found[0].Name == secret.Name
}

func TestSecretIsFoundWhereverAChunkEnds(t *testing.T) {
	secret := Secret{Name: "KEY", Value: "one line\n\"and two\""}
	for _, form := range []string{secret.Value, `one line\n\"and two\"`, "one line\r\n\"and two\""} {
		for before := chunkBytes - 20; before < chunkBytes+60; before++ {
			if !holds(t, secret, strings.Repeat("x", before)+form) {
				t.Fatalf("%q was missed behind %d bytes", form, before)
			}
		}
	}
	failure := errors.New("damaged")
	if _, err := (Secrets{}).Named(secret).Finder().Find(iotest.ErrReader(failure)); !errors.Is(err, failure) {
		t.Errorf("a file that cannot be read gave %v", err)
	}
}

func TestOnlyTheSecretLinesOfAKeyCount(t *testing.T) {
	const frame, body = "-----BEGIN PRIVATE KEY-----", "q8Zr2LmX0aTb7VnK4cWd"
	key := Secret{Name: "KEY", Value: frame + "\n" + body + "\n"}
	if holds(t, key, "const header = `"+frame+"`") || !holds(t, key, "key: |\n  "+frame+"\n  "+body) {
		t.Error("the frame must not count, and the indented key must")
	}
}

func TestSuspectThatIsCommonTextDoesNotCount(t *testing.T) {
	for value, counts := range map[string]bool{
		"postgres": false, "development": false, "password123": false, "us-east-1": false, "test-secret": false,
		"/home/ann/.ssh/id_ed25519": false, "~/keys/signing.pem": false, "https://auth.example.com/oauth2": false, "ann@mail.example.com": false,
		"s3cr3t-value": true, "correct horse battery": true, "sk-test-0123456789": true, "/q8Zr2LmX0aTb/7VnK4cWd": true,
		"https://chat.example.com/hook/q8Zr2LmX0aTb": true, "550e8400-e29b-41d4-a716-446655440000": true,
	} {
		if holds(t, Secret{Name: "KEY", Value: value, Suspected: true}, "a "+value) != counts || !holds(t, Secret{Name: "KEY", Value: value}, value) {
			t.Errorf("%q must count when declared, and when suspected: %v", value, counts)
		}
	}
}
