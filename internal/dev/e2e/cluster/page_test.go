//go:build cluster

package cluster

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/certtest"
	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestEveryNodeServesThePageAndKnowsItsSessions(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil)
	pair := certtest.Write(t, t.TempDir())
	pages := map[string]string{}
	start := func(name string, flags ...string) *rig.Controller {
		pages[name] = fmt.Sprint("127.0.0.1:", port.Reserve())
		return f.startNode(name, append(flags, "--ui", pages[name], "--ui-cert", pair.CertFile, "--ui-key", pair.KeyFile,
			"--ui-url", "https://heddle.example.com")...)
	}
	first := start("one", "--cluster", "--blobs", f.blobs)
	f.Await("a leader", func() bool { return slices.ContainsFunc(first.Host.Nodes(), (*heddlev1.Node).GetLeader) })
	f.enrol(first, 0)
	for _, name := range []string{"two", "three"} {
		start(name, "--join", f.leader().Token("controller")).AwaitLog(joined)
	}
	post := func(node *rig.Controller, path, session string, form url.Values) (int, []byte) {
		origin := "https://" + pages[node.Host.Name]
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, origin+path, strings.NewReader(form.Encode()))
		rig.Check(t, err)
		r.Header = http.Header{
			"Origin": {origin}, "Authorization": {"Bearer " + session}, "Content-Type": {"application/x-www-form-urlencoded"},
		}
		response, err := pair.Client.Do(r)
		rig.Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		rig.Check(t, err)
		return response.StatusCode, body
	}

	leader := f.leader()
	followers := f.followers(leader)
	address := f.user.Heddle("ui", "--link", "--member", "ada", "--kind", "user")
	link, found := strings.CutPrefix(strings.TrimSpace(address), "https://heddle.example.com/#link=")
	var signedIn struct{ Session string }
	status, body := post(followers[0], "/sign-in", "", url.Values{"link": {link}, "secret": {rand.Text()}})
	if !found || json.Unmarshal(body, &signedIn) != nil {
		t.Fatalf("signing in with %s: %d %s", address, status, body)
	}
	f.user.Write("heddle.yaml", "{workspace: {mode: none}, tasks: [{id: ship, approval: 'Go?', approvers: ada}]}")
	decision := url.Values{"run": {strings.TrimSpace(f.user.Heddle("run", "--detach"))}, "task": {"ship"}, "round": {"1"}}
	if status, body := post(followers[1], "/do/cancel", signedIn.Session, decision); status != http.StatusForbidden {
		t.Errorf("through a follower, a user cancels another's run: %d %s", status, body)
	}

	leader.Signal(syscall.SIGKILL)
	f.Await("the approval to pass", func() bool {
		status, _ := post(followers[1], "/do/approve", signedIn.Session, decision)
		return status == http.StatusOK
	})
	f.user.Heddle("revoke", "ada")
	for _, node := range followers {
		if status, body := post(node, "/do/approve", signedIn.Session, decision); status != http.StatusUnauthorized {
			t.Errorf("after the revocation, %s answers %d %s", node.Host.Name, status, body)
		}
	}
}
