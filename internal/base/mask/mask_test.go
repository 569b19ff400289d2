package mask

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/dev/seeded"
)

func TestSecretIsHiddenInEverySpelling(t *testing.T) {
	const secret = "first \"line\" <é>\nab\nthird/line\\x\n"
	quote := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted)
	}
	secrets := New(secret, "short")
	for _, tc := range []struct{ name, text, want string }{
		{"as it is", "a " + secret + "b", "a ***\nb"},
		{"on a terminal", strings.ReplaceAll(secret, "\n", "\r\n"), "***\r\n"},
		{"one line", "> third/line\\x", "> ***"},
		{"by Go", quote(secret), `"***\n"`},
		{"by JavaScript", `first \"line\" <é>\nab\nthird/line\\x`, "***"},
		{"by Python", `first \"line\" <\u00e9>\nab\nthird/line\\x`, "***"},
		{"twice", quote(quote(secret)), `"\"***\\n\""`},
		{"only its start", "first \"li", "first \"li"},
		{"too short to be one", "short", "short"},
	} {
		var out strings.Builder
		w := secrets.Writer(&out)
		for i := range len(tc.text) {
			_, _ = w.Write([]byte{tc.text[i]})
		}
		w.Close()
		if whole := secrets.Hide(tc.text); out.String() != tc.want || whole != tc.want {
			t.Errorf("%s: %q byte by byte and %q at once, want %q", tc.name, out.String(), whole, tc.want)
		}
	}
}

func TestOrdinaryOutputIsNotHeldBack(t *testing.T) {
	var out strings.Builder
	_, _ = New("sk-0123456789").Writer(&out).Write([]byte("progress sk-01"))
	if out.String() != "progress " {
		t.Errorf("wrote %q", out.String())
	}
}

func TestWriterAgreesWithANaiveTwin(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[ab]{8,10}`), 1, 3).Draw(t, "secrets")
		text := strings.Join(rapid.SliceOf(rapid.OneOf(rapid.SampledFrom(values), rapid.StringMatching(`[abc]{0,9}`))).Draw(t, "pieces"), "")
		hidden := make([]bool, len(text))
		var want, got strings.Builder
		for i := range len(text) {
			for _, value := range values {
				if strings.HasPrefix(text[i:], value) {
					copy(hidden[i:], slices.Repeat([]bool{true}, len(value)))
				}
			}
			if !hidden[i] {
				want.WriteByte(text[i])
			} else if i == 0 || !hidden[i-1] {
				want.WriteString(Replacement)
			}
		}
		w := New(values...).Writer(&got)
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 20)).Draw(t, "write")
			_, _ = w.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		if w.Close(); got.String() != want.String() {
			t.Fatalf("%q became %q, want %q", text, got.String(), want.String())
		}
	})
}

func TestSuspects(t *testing.T) {
	got := Suspects([]string{
		"OPENAI_API_KEY=1", "GH_TOKEN=2", "PGPASSWORD=3", "AWS_SECRET_ACCESS_KEY=4", "https_proxy=http://me:p%40ss@proxy",
		"PATH=x", "PWD=x", "SSH_AUTH_SOCK=x", "GIT_AUTHOR_NAME=x", "TOKEN_FILE=x", "KEYBOARD=x", "MAX_TOKENS=x",
	})
	if want := []string{"1", "2", "3", "4", "p@ss", "p%40ss"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPasswordInAConnectionStringIsASecret(t *testing.T) {
	const password = "q8Zr2LmX0aTb7VnK4cWd"
	if got := Suspects([]string{"MAVEN_OPTS=-Xmx1g -Dhttp.proxyPassword=" + password}); !slices.Equal(got, []string{password}) {
		t.Errorf("Java's options gave %q", got)
	}
	for _, text := range []string{
		"jdbc:postgresql://db/shop?user=ann&password=%s&ssl=true", "host=db password=%s", "Server=db;Uid=ann;Pwd=%s;",
		"AccountName=shop;AccountKey=%s",
	} {
		value := fmt.Sprintf(text, password)
		if got := Suspects([]string{"DATABASE=" + value}); !slices.Equal(got, []string{password}) {
			t.Errorf("%s: got %q", value, got)
		}
		if got := WithoutPasswords(value); got != fmt.Sprintf(text, "") {
			t.Errorf("%s became %s", value, got)
		}
	}
	if !LooksSecret("STRIPE", "sk_live_"+password) || !LooksSecret("BW_SESSION", password) || LooksSecret("DESKTOP_SESSION", "kde") {
		t.Error("Stripe's key and a password manager's session are secrets, and a desktop's session is none")
	}
}
