//go:build hosts

package hosts

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/network"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

var (
	typedLine = regexp.MustCompile(`(?m)^([\w-]+)\$ (.*)$`)
	serving   = regexp.MustCompile("listening|connected to the controller")
)

func TestTheDeploymentGuideWordForWord(t *testing.T) {
	net, site := network.New(t), rig.New(t)
	hosts, services := map[string]*rig.Host{}, map[string]*rig.Process{}
	var token, printed string
	for _, line := range typedLine.FindAllStringSubmatch(rig.ReadFile(t, "../../../../docs/reference/deploy.md"), -1) {
		name, command := line[1], strings.ReplaceAll(line[2], "TOKEN", token)
		if hosts[name] == nil {
			hosts[name] = site.Host(name)
			hosts[name].Install(site.Path("heddle"), "wc")
			net.PlugIn(hosts[name])
			hosts[name].GiveTo(nobody - len(hosts))
		}
		if service, background := strings.CutSuffix(command, " &"); background {
			services[name] = hosts[name].StartProgram("sh", "-c", "exec "+service)
			services[name].AwaitLog(serving)
			continue
		}
		output := hosts[name].StartProgram("sh", "-c", command).Expect(0)
		if printed += output; strings.Contains(command, "token create") {
			token = strings.TrimSpace(output)
		}
	}

	rig.Mentions(t, "the output", printed, "pool=gpu", "runner drained", "member revoked")
	rig.Mentions(t, "the applied file", hosts["ada"].Read("heddle-demo/hello.txt"), "Hello")
	services["build-2"].Expect(4)
	run := hosts["ada"].Start("run", "--json").Outcome(0)
	if runner := rig.OnlyAttempt(t, run, "test").GetRunner(); runner != "build-1" {
		t.Errorf("a later task ran on %s", runner)
	}
	if !rig.Exists(filepath.Join(hosts["ctl"].Project, "heddle.tar")) {
		t.Error("there is no backup")
	}
}
