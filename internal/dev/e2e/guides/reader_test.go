package guides

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

var rewrite = flag.Bool("rewrite", false, "put what a command printed into its guide, where that shows something else")

const top = "../../../../"

// reader follows one guide, on machines of its own.
type reader struct {
	*rig.Site
	t     *testing.T
	guide string
	// sample is the folder of examples whose files each machine has, in a repository.
	sample string
	// env is added to each machine's.
	env []string
	// standIns maps what the guide says, such as an address, to what the test uses in its place.
	standIns map[string]string
	// events are what happens away from the terminal, by the words of their comments.
	events map[string]func()
	// equip, if it is set, finishes each new machine.
	equip func(*rig.Host)

	hosts map[string]*rig.Host
	// token and run are what the words TOKEN and RUN in a command stand for.
	token, run string
}

func newReader(t *testing.T, guide, sample string) *reader {
	t.Parallel()
	server := model.Start(t, agentsOf(t, guide))
	return &reader{
		Site: rig.New(t), t: t, guide: guide, sample: sample, hosts: map[string]*rig.Host{},
		standIns: map[string]string{
			"--provider anthropic": "--base-url " + server.URL + "/v1 --api messages --key-env ANTHROPIC_API_KEY",
			"127.0.0.1:7490":       port.Loopback(),
			"ctl.example.com:7480": port.Loopback(),
		},
		env: []string{
			"ANTHROPIC_API_KEY=key-of-the-scripted-model",
			"npm_config_offline=true", "npm_config_audit=false", "npm_config_fund=false", "npm_config_update_notifier=false",
			"GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0", "GOFLAGS=-vet=off " + os.Getenv("GOFLAGS"),
			// A deployed runner gives its tasks only the variables that it is told to.
			"HEDDLE_PASS_ENV=GOPROXY,GOTOOLCHAIN,CGO_ENABLED,GOFLAGS,GOCACHE",
			// With a cache of its own, each machine would compile the standard library.
			"GOCACHE=" + strings.TrimSpace(rig.System(t, "go", "env", "GOCACHE")),
		},
	}
}

// agentsOf reads the model's part in a guide. Each section of its file is named by words of a prompt, and
// has a script to run and then, in its last paragraph, the answer. The first that fits a prompt counts.
// One whose name ends in "(once)" has only an answer, and gives it once.
func agentsOf(t *testing.T, guide string) model.Script {
	archive, err := txtar.ParseFile(filepath.Join("testdata", guide+".txtar"))
	rig.Check(t, err)
	var turns []model.Turn
	for _, section := range archive.Files {
		text := strings.TrimSpace(string(section.Data))
		replies := []model.Reply{model.Say(text)}
		if at := strings.LastIndex(text, "\n\n"); at >= 0 {
			replies = []model.Reply{model.Shell(text[:at]), model.Say(text[at+2:])}
		}
		turns = append(turns, model.On(section.Name, replies...))
	}
	var mu sync.Mutex
	return func(ctx context.Context, r model.Request) model.Reply {
		mu.Lock()
		defer mu.Unlock()
		for i, turn := range turns {
			if cue, once := strings.CutSuffix(turn.Cue, " (once)"); once && strings.Contains(r.Latest, cue) {
				turns = slices.Delete(turns, i, i+1)
				return turn.Replies[0]
			}
		}
		return model.Turns(turns...)(ctx, r)
	}
}

// host returns a machine, which is made when the guide first names it.
func (r *reader) host(name string) *rig.Host {
	if h := r.hosts[name]; h != nil {
		return h
	}
	h := r.Host(name)
	r.hosts[name] = h
	h.Env = append(h.Env, r.env...)
	h.InstallHeddle()
	h.Install("sed")
	h.Install(map[string][]string{"shop": {"go"}, "storefront": {"node", "npm"}}[r.sample]...)
	rig.Check(r.t, os.CopyFS(h.Project, os.DirFS(top+"examples/"+r.sample)))
	plans, _ := filepath.Glob(h.Project + "/*.yaml")
	for _, plan := range plans {
		rig.Check(r.t, os.Remove(plan))
	}
	rig.WriteFile(r.t, h.Home+"/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
	h.Git("init", "--quiet", "--initial-branch", "main")
	h.Git("add", ".")
	h.Git("commit", "--quiet", "--message", "Start")
	if r.equip != nil {
		r.equip(h)
	}
	return h
}

// follow takes every step of the guide.
func (r *reader) follow() {
	path := top + "docs/guides/" + r.guide + ".md"
	page := strings.Split(rig.ReadFile(r.t, path), "\n")
	renewed := slices.Clone(page)
	for _, s := range stepsOf(page) {
		switch {
		case s.event != "":
			r.events[s.event]()
		case s.file != "":
			r.host(s.host).Write(s.file, r.forTheTest(strings.Join(s.text, "\n"))+"\n")
		default:
			printed := r.enter(s)
			if shows(s.text, printed) {
				continue
			}
			if !*rewrite {
				r.t.Fatalf("%s.md:%d: %s\nThe guide shows:\n%s\nIt printed:\n%s",
					r.guide, s.line, s.command, strings.Join(s.text, "\n"), strings.Join(printed, "\n"))
			}
			at := s.textAt + len(renewed) - len(page)
			renewed = slices.Replace(renewed, at, at+len(s.text), printed...)
			rig.WriteFile(r.t, path, strings.Join(renewed, "\n"))
		}
	}
}

func (r *reader) forTheTest(text string) string {
	for said, used := range r.standIns {
		text = strings.ReplaceAll(text, said, used)
	}
	return text
}

var (
	serving   = regexp.MustCompile("listening|connected to the controller")
	tokenWord = regexp.MustCompile(`\bTOKEN\b`)
	// A laptop's runner is named after the real machine.
	runnerName = regexp.MustCompile(`(?m)^(running +\S+ +on )[^ ,\n]+`)
	tokenLine  = regexp.MustCompile(`(?m)^\S{40,}$`)
)

// enter types a command, and returns what it printed in the guide's words. A service prints nothing.
func (r *reader) enter(s step) []string {
	h := r.host(s.host)
	command := tokenWord.ReplaceAllLiteralString(r.forTheTest(s.command), r.token)
	command = strings.ReplaceAll(command, " RUN", " "+r.run)
	if service, found := strings.CutSuffix(command, " &"); found {
		h.StartProgram("sh", "-c", "exec "+service).AwaitLog(serving)
		return nil
	}
	p := h.StartProgram("sh", "-c", "exec 2>&1\n"+command)
	status := p.Wait()
	text := strings.ReplaceAll(p.Output(), h.Project, "/home/ada/"+r.sample)
	if s.host == laptop {
		text = runnerName.ReplaceAllString(text, "${1}"+laptop)
	}
	if strings.Contains(command, "token create") {
		r.token = tokenLine.FindString(text)
		text = tokenLine.ReplaceAllLiteralString(text, "TOKEN")
	}
	for said, used := range r.standIns {
		text = strings.ReplaceAll(text, used, said)
	}
	if status != 0 {
		text += fmt.Sprintf("(exit status %d)", status)
		// No `...` may hide that a command has failed.
		if !*rewrite && !slices.Contains(s.text, fmt.Sprintf("(exit status %d)", status)) {
			r.t.Fatalf("%s.md:%d: %s\n%s", r.guide, s.line, s.command, text)
		}
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}
