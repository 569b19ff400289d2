//go:build forge

package thin

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/gitea"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestTheManualsCallsWorkWithGrpcurl(t *testing.T) {
	site := rig.New(t)
	origin := site.Host("origin")
	origin.Write("README.md", "The shop.\n")
	origin.Write("plans/check.yaml", "tasks: [{id: check, run: test -f README.md}]\n")
	origin.Git("init", "-q")
	origin.Git("add", ".")
	origin.Git("commit", "-qm", "Start")
	controller := site.Host("controller").StartController("127.0.0.1:0")
	controller.Join(site.Host("runner"), controller.Token("runner"), "--repo", origin.Project)

	program := site.Host("program")
	program.InstallHeddle()
	program.Install(gitea.Program(t, "grpcurl"))
	program.Write("token", controller.Token("user", "--name", "program"))
	shell := func(status int, script string) string {
		t.Helper()
		process := program.StartProgram("sh", "-ec",
			strings.ReplaceAll(script, "https://git.example.com/team/shop.git", origin.Project))
		return process.Expect(status) + process.Log()
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(rig.ReadFile(t, "../../../../docs/reference/api.md"), -1)
	login, calls := blocks[0][1], blocks[1][1]
	shell(0, "TOKEN=$(cat token)\n"+login)
	// From here on the exported files are all that the program has.
	rig.Check(t, os.RemoveAll(program.State))

	greeting := base64.StdEncoding.EncodeToString([]byte("hello Ada\nThe shop.\n"))
	rig.Mentions(t, "the calls", shell(0, calls), "RUN_STATE_SUCCEEDED", greeting)
	shell(0, calls)
	if runs := controller.Host.Runs(); len(runs) != 1 || runs[0].GetOwner() != "program" {
		t.Errorf("after the same call twice, the runs are %v", runs)
	}

	define, _, _ := strings.Cut(calls, "\n\n")
	submit := func(fields string) string {
		t.Helper()
		reply := shell(0, define+"\n"+`call SubmitRun '{"repo": "https://git.example.com/team/shop.git", `+fields+`}'`)
		run := `"run": "` + regexp.MustCompile(`"id": "(\w+)"`).FindStringSubmatch(reply)[1] + `"`
		return shell(0, define+"\ncall WatchRun '{"+run+`, "follow": true, "only_end": true}'`+
			"\ncall GetRun '{"+run+"}'\ncall ListTasks '{"+run+"}'")
	}
	rig.Mentions(t, "a plan of the repository", submit(`"plan_path": "plans/check.yaml", "timeout": "1800s"`),
		"RUN_STATE_SUCCEEDED")
	rig.Mentions(t, "a broken plan", submit(`"plan_text": "tasks: [{id: a, rnu: make}]"`), "RUN_STATE_FAILED",
		"repo.fetch", "rnu")

	elsewhere := filepath.Join(site.Dir, "elsewhere")
	refusal := shell(0, define+"\n! "+`call SubmitRun '{"repo": "`+elsewhere+`", "plan_path": "a.yaml"}'`)
	rig.Mentions(t, "a repository that nobody was granted", refusal, "--repo")
}
