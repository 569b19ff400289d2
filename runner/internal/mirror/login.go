package mirror

import (
	"context"

	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// Login is what git may send to the server of one repository. The zero value is none.
type Login struct{ User, Password string }

// neverPrompt keeps git, ssh and credential managers from asking anybody.
var neverPrompt = []string{
	"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS=false", "SSH_ASKPASS_REQUIRE=force", "GCM_INTERACTIVE=never",
}

// tokenHelper answers from the environment, so that no command line or file has the token.
const tokenHelper = `!f() { printf 'username=%s\npassword=%s\n' "$HEDDLE_GIT_USER" "$HEDDLE_GIT_PASSWORD"; }; f`

// chooseLogin takes the forge's token, unless git has a login of its own for the server.
func (c *clone) chooseLogin(ctx context.Context) {
	c.login = Login{}
	token := c.store.Login(c.url)
	if token != (Login{}) && c.settings.hasHelper {
		if _, err := c.online().Feed(ctx, "url="+c.url+"\n", "credential", "fill"); err == nil {
			return
		}
	}
	c.login = token
}

// online returns a git with the runner's credentials for the clone's server.
func (c *clone) online() tree.Git {
	g := tree.UserGit(c.dir).InGroup(c.guard.group()).Setenv("GIT_DIR="+c.dir).Setenv(neverPrompt...).
		Config("http.lowSpeedLimit=1", "http.lowSpeedTime=300", "credential.interactive=false")
	server, err := repo.Parse(c.url)
	if err != nil || c.login == (Login{}) {
		return g
	}
	// The empty one puts the runner's own helpers aside, which would store the token.
	key := "credential." + server.Scheme + "://" + server.Host + ".helper="
	return g.Config(key, key+tokenHelper).Setenv("HEDDLE_GIT_USER="+c.login.User, "HEDDLE_GIT_PASSWORD="+c.login.Password)
}
