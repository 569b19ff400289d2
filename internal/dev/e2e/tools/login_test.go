//go:build tools

package tools

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// subscribe logs a tool in with a token that ends at a given time, and returns the login's file.
// That is a link, as a dotfile manager makes it.
func subscribe(t *testing.T, h *rig.Host, tool string, server *model.Server, ends time.Time) string {
	access, refresh := model.AccessToken(ends), model.RefreshToken(0)
	var file, login string
	switch tool {
	case "claude":
		h.Env = append(h.Env, "ANTHROPIC_BASE_URL="+server.URL)
		file = ".claude/.credentials.json"
		login = fmt.Sprintf(`{"claudeAiOauth": {"accessToken": "opaque", "refreshToken": %q, "expiresAt": %d,
			"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}}`, refresh, ends.UnixMilli())
	case "codex":
		config := strings.Replace(server.CodexConfig("", defaultModel), `experimental_bearer_token = ""`, "requires_openai_auth = true", 1)
		rig.WriteFile(t, filepath.Join(h.Home, ".codex/config.toml"), config)
		file = ".codex/auth.json"
		login = fmt.Sprintf(`{"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens":
			{"id_token": %q, "access_token": %[1]q, "refresh_token": %q, "account_id": "account"}}`, access, refresh)
	default:
		rig.WriteFile(t, filepath.Join(h.Home, ".config", tool, tool+".json"), fmt.Sprintf(
			`{"model": "xai/usual", "provider": {"xai": {"options": {"baseURL": "%s/v1"}, "models": {"usual": {}}}}}`, server.URL))
		file = ".local/share/" + tool + "/auth.json"
		login = fmt.Sprintf(`{"xai": {"type": "oauth", "access": "opaque", "refresh": %q, "expires": %d}}`, refresh, ends.UnixMilli())
	}
	kept, file := filepath.Join(h.Home, "dotfiles", tool+".json"), filepath.Join(h.Home, file)
	rig.WriteFile(t, kept, login)
	rig.Check(t, os.MkdirAll(filepath.Dir(file), 0o755))
	rig.Check(t, os.Symlink(kept, file))
	return file
}

func TestTasksThatStartWithAnExpiredLoginLeaveTheUserLoggedIn(t *testing.T) {
	own := map[string]setting{"codex": {full, false}, "claude": {files, true}, "opencode": {full, true}}
	forEachOf(t, []string{"codex", "claude", "opencode"}, func(t *testing.T, tool string) {
		in(t, own[tool], func(t *testing.T, s setting) { runThreeOnOneLogin(t, tool, s, time.Now().Add(-time.Hour), sayModel) })
	})
}

// All three make their next call at the same moment, just after a refresh has come due.
func TestALoginThatExpiresWhileTasksWorkIsRefreshedOnce(t *testing.T) {
	early := map[string]time.Duration{"codex": 5 * time.Minute, "claude": 20 * time.Minute}
	forEachOf(t, []string{"codex", "claude"}, func(t *testing.T, tool string) {
		due := time.Now().Add(6 * time.Second)
		runThreeOnOneLogin(t, tool, settings[0], due.Add(early[tool]), func(ctx context.Context, r model.Request) model.Reply {
			select {
			case <-time.After(time.Until(due.Add(2 * time.Second))):
			case <-ctx.Done():
			}
			return model.Steps(model.Read("heddle.yaml"), model.Read("heddle.yaml"), model.Say("Done."))(ctx, r)
		})
	})
}

func runThreeOnOneLogin(t *testing.T, tool string, s setting, ends time.Time, script model.Script) {
	const producersKey = "key-of-the-producer"
	site, tokens := rig.New(t), model.StartTokenServer(t)
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if ends.Before(time.Now()) && (r.Key == "opaque" || r.Key == model.AccessToken(ends)) {
			return model.Refuse(http.StatusUnauthorized, "The token has expired")
		}
		return script(ctx, r)
	})
	h := laptop(t, site, server)
	install(h, tool)
	file := subscribe(t, h, tool, server, ends)
	authority := filepath.Join(h.Home, "authority.pem")
	rig.WriteFile(t, authority, tokens.Authority)
	h.Env = append(h.Env, "HTTPS_PROXY="+tokens.URL, "NODE_EXTRA_CA_CERTS="+authority, "SSL_CERT_FILE="+authority,
		"ANTHROPIC_API_KEY="+producersKey)
	h.Write("heddle.yaml", fmt.Sprintf(`tasks:
  - {id: t, for_each: [a, b, c], tool: %s, prompt: Say who you are., writes: [], max_retries: 0}
  - {id: command, run: '! grep -r refresh-token "$HOME/dotfiles" %s'}
`, tool, file))
	s.apply(t, h)
	h.Heddle("producer", "add", "paid", "--model", "other", "--base-url", server.URL+"/v1", "--key-env", "ANTHROPIC_API_KEY")

	h.Start("run", "--json", "--slots", "3").Outcome(0)

	if redeemed, refused := tokens.Counts(); redeemed != 1 || refused != 0 {
		t.Errorf("the token was redeemed %d times, and tried %d more", redeemed, refused)
	}
	rig.Mentions(t, "the login", rig.ReadFile(t, file), model.RefreshToken(1))
	if _, err := os.Readlink(file); err != nil {
		t.Errorf("the login is no link any more: %v", err)
	}
	for _, r := range server.Requests() {
		if r.Key == producersKey {
			t.Errorf("the model was called with %s", r.Key)
		}
	}
}
