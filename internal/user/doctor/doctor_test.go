package doctor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/producer"
	"github.com/heddle-run/heddle/internal/wire/laptop"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner"
)

func TestMain(m *testing.M) {
	runner.Init()
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a sound machine, with only git on its PATH.
type rig struct {
	*testing.T
	exam
	bin, git string
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, bin: t.TempDir(), git: must(exec.LookPath("git"))}
	r.exam = exam{
		version:  version.String(),
		now:      time.Now(),
		patience: patience,
		minFree:  1,
		home:     home.Dir(filepath.Join(t.TempDir(), "h")),
	}
	for name, value := range map[string]string{
		"PATH":                r.bin,
		"HOME":                t.TempDir(),
		"XDG_CONFIG_HOME":     "",
		"GIT_CONFIG_NOSYSTEM": "1",
		"HEDDLE_HOME":         string(r.home),
		"FAIGATE_BASE_URL":    "",
	} {
		t.Setenv(name, value)
	}
	unsetToken(t)
	t.Chdir(t.TempDir())
	r.program("git", `exec "`+r.git+`" "$@"`)
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(file, content string, mode os.FileMode) {
	r.check(os.MkdirAll(filepath.Dir(file), 0o700))
	r.check(os.WriteFile(file, []byte(content), mode))
}

func (r *rig) program(name, script string) {
	r.write(filepath.Join(r.bin, name), "#!/bin/sh\n"+script+"\n", 0o700)
}

func (r *rig) expect(patterns ...string) string {
	r.Helper()
	return expect(r.T, r.run(r.Context()), patterns...)
}

// expect wants a finding for each pattern, and no problem but those.
func expect(t *testing.T, findings []Finding, patterns ...string) (report string) {
	t.Helper()
	for _, f := range findings {
		line := strings.ReplaceAll(fmt.Sprintf("%s %s: %s -> %s", f.Level, f.Area, f.Text, f.Mend), "\n", " ")
		report += line + "\n"
		if (f.Mend == "") != (f.Level == OK) ||
			f.Level == Problem && !regexp.MustCompile(strings.Join(patterns, "|")).MatchString(line) {
			t.Errorf("unexpected: %s", line)
		}
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(report) {
			t.Errorf("nothing matches %s in\n%s", pattern, report)
		}
	}
	return report
}

// serve runs a controller in home until the test ends, or it is stopped.
func (r *rig) serve(homeDir home.Dir, config controlplane.Config) (_ *embedded.Controller, admin *caller.Conn) {
	controller := embedded.StartController(homeDir, config)
	r.Cleanup(controller.Stop)
	admin = controller.Admin()
	r.Cleanup(func() { admin.Close() })
	return controller, admin
}

func TestANewHomeIsSoundAndStaysEmpty(t *testing.T) {
	r := newRig(t)
	r.expect("ok home", "ok controller: none yet", "note tools: no agent tool", "ok git")
	if exists(string(r.home)) {
		t.Error("the home was created")
	}
}

func TestHome(t *testing.T) {
	r := newRig(t)
	key := filepath.Join(r.home.KeyDir(), "A_KEY")
	r.write(key, "secret", 0o600)
	r.expect("ok home")
	r.check(os.Chmod(key, 0o644))
	r.minFree = 1 << 62
	r.expect("problem home: .*A_KEY.*0644.* -> run `chmod go-rwx .*A_KEY`", "problem home: .* free")
	t.Setenv("HEDDLE_HOME", filepath.Join(key, "below"))
	r.expect("problem home: cannot keep state.*not a directory", "problem controller: cannot read the login")
	t.Setenv("HEDDLE_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("HOME", "")
	r.expect("problem home: there is nowhere")
}

func TestTools(t *testing.T) {
	r := newRig(t)
	t.Setenv("TOOL_API_KEY", "sk-never-printed")
	r.program("opencode", `echo "${TOOL_API_KEY:+1.2.3}"; test -n "$TOOL_API_KEY"`)
	r.program("claude", `echo "bad $TOOL_API_KEY" >&2; exit 1`)
	r.write(filepath.Join(r.bin, "kilo"), "#!/usr/bin/env node\n", 0o700)
	report := r.expect("ok tools: opencode 1.2.3", "problem tools: kilo .*node.*No such file",
		"problem tools: claude .*bad")
	if strings.Contains(report, "sk-never") {
		t.Errorf("a key is printed:\n%s", report)
	}
	// A deployed runner would not pass that variable on.
	r.write(r.home.RunnerIdentity(), "damaged", 0o600)
	r.expect("problem tools: opencode .*--pass-env", "problem tools: (kilo|claude)",
		"problem controller: .*this machine's runner.*damaged")
}

func TestAFleetsUserNeedsNoTools(t *testing.T) {
	r := newRig(t)
	r.write(r.home.LoginFile(), "damaged", 0o600)
	r.expect("ok tools: none here.*heddle runners", "problem controller: ")
}

func TestAToolThatHangs(t *testing.T) {
	sleep := must(exec.LookPath("sleep"))
	r := newRig(t)
	r.program("codex", "exec "+sleep+" 600")
	r.patience = 300 * time.Millisecond
	r.expect("problem tools: codex .*no answer within 300ms", " git: ")
}

func TestGit(t *testing.T) {
	r := newRig(t)
	r.check(exec.Command("git", "init", "-q").Run())
	r.expect("ok git")
	// Only root could give the repository away, so git is told to think so.
	r.program("git", `GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec "`+r.git+`" "$@"`)
	r.expect("problem git: .*another user.* -> .*--add safe.directory /")
	r.program("git", `exec "`+r.git+`" "$@"`)
	r.write(".git/HEAD", "nonsense", 0o600)
	r.expect("problem git: .*not a git repository")
	r.program("git", "echo git version 2.9.5")
	r.expect("problem git: git 2.9.5 is too old")
	r.check(os.Remove(filepath.Join(r.bin, "git")))
	r.expect("problem git: .*need git")
}

func TestGateway(t *testing.T) {
	r := newRig(t)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{healthy}/health", func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprintf(w, `{"status": "ok", "summary": {"providers_healthy": %s}}`, req.PathValue("healthy"))
	})
	server := httptest.NewServer(routes)
	for base, want := range map[string]string{
		server.URL + "/2/v1":    "ok gateway: .*2 healthy providers",
		server.URL + "/0/v1/":   "problem gateway: .*no healthy provider",
		server.URL + "/null/v1": "problem gateway: .*not a working gateway",
		"localhost:8090":        "problem gateway: .*not an address",
	} {
		t.Setenv("FAIGATE_BASE_URL", base)
		r.expect(want)
	}
	server.Close()
	t.Setenv("FAIGATE_BASE_URL", strings.Replace(server.URL, "//", "//me:hunter2@", 1))
	if report := r.expect("problem gateway: .*cannot be reached"); strings.Contains(report, "hunter2") {
		t.Errorf("a password is printed:\n%s", report)
	}
}

func TestALaptopsProducersAndRelease(t *testing.T) {
	r := newRig(t)
	_, admin := r.serve(r.home, controlplane.Config{Laptop: laptop.NewController(func() bool { return false })})
	r.expect("ok controller: this machine's own controller, because there is no login", "note producers: there is none")
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, req *http.Request) {
		if given := req.Header.Get("Authorization"); given != "Bearer sk-the-right-one" {
			http.Error(w, "what is "+given, http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"data": [{"id": "small"}]}`)
	})
	server := httptest.NewServer(routes)
	gone := httptest.NewServer(nil)
	defer server.Close()
	gone.Close()
	saved := keys.Dir(r.home.KeyDir())
	url := server.URL + "/v1"
	r.check(saved.Save("RIGHT", "sk-the-right-one"))
	r.check(saved.Save("WRONG", "sk-the-wrong-one"))
	for _, p := range [][4]string{
		{"good", "small", url, "RIGHT"}, {"unlisted", "large", url, "RIGHT"}, {"refused", "small", url, "WRONG"},
		{"keyless", "small", url, ""},
		{"missing", "small", url, "NEVER_SET"}, {"gone", "small", gone.URL, ""},
		{"mute", "small", server.URL + "/other", ""},
	} {
		must(producer.Put(t.Context(), admin, &heddlev1.Producer{Name: p[0], Model: p[1], BaseUrl: p[2], KeyEnv: p[3]}))
	}
	r.version = "0.0.1"
	report := r.expect("ok producers: good", `note producers: unlisted.*large, but \[small\]`,
		"problem producers: refused.*the key in WRONG on ",
		"problem producers: keyless.*wants a key", `problem producers: missing.*NEVER_SET is not set on \w`,
		"problem producers: gone: cannot use",
		"note producers: mute.*lists no models", "problem controller: .*this program 0.0.1")
	if strings.Contains(report, "sk-the") {
		t.Errorf("a key is printed:\n%s", report)
	}
}

func TestADeployedController(t *testing.T) {
	r := newRig(t)
	homeDir := home.Dir(t.TempDir())
	config := controlplane.Config{Listen: port.Loopback()}
	controller, admin := r.serve(homeDir, config)
	user := controller.Token(heddlev1.CallerKind_CALLER_KIND_USER)
	t.Setenv("HEDDLE_TOKEN", "")
	r.expect("problem controller: .*HEDDLE_TOKEN is set but empty")
	t.Setenv("HEDDLE_TOKEN", "nonsense")
	r.expect("problem controller: HEDDLE_TOKEN")
	t.Setenv("HEDDLE_TOKEN", user)
	r.expect("note controller: .*does not spend it")
	if exists(string(r.home)) {
		t.Error("the home was created")
	}
	unsetToken(t)
	must(caller.Login(t.Context(), r.home, user))
	r.expect("ok controller: .*127.0.0.1.*logged in", "problem runners: no runner is online")

	stopRunner := controller.StartRunner(runner.Config{Dir: t.TempDir(), Name: "one"})
	t.Cleanup(stopRunner)
	for runners := []*heddlev1.Runner(nil); len(runners) == 0 || !runners[0].GetOnline(); time.Sleep(5 * time.Millisecond) {
		runners = must(fleet.Runners(t.Context(), admin))
	}
	r.version = "0.0.1"
	r.now = r.now.AddDate(1, 0, -10)
	r.expect("ok runners: 1 runner at work: one", "note controller: .*this program 0.0.1",
		"note controller: the certificate of your login ends")
	r.now = r.now.AddDate(0, 1, 0)
	r.expect("problem controller: the certificate of your login ended")
	r.now = time.Now()
	must(producer.Put(t.Context(), admin, &heddlev1.Producer{
		Name: "p", Model: "m", BaseUrl: "http://127.0.0.1:1/v1", KeyEnv: "NEVER_SET",
	}))
	r.expect("problem producers: p cannot be used on one: .*NEVER_SET")

	stopRunner()
	controller.Stop()
	r.expect("problem controller: no answer from .*logged in")
	t.Setenv("HEDDLE_TOKEN", user)
	r.expect("problem controller: cannot reach .*HEDDLE_TOKEN names")
	unsetToken(t)

	// A controller that has kept its authority and lost its records knows nobody.
	for _, database := range must(filepath.Glob(filepath.Join(homeDir.ControllerDir(), "*.db"))) {
		r.check(os.Remove(database))
	}
	r.serve(homeDir, config)
	r.expect("problem controller: .*refuses your login")
}

func TestWhatAControllerReports(t *testing.T) {
	deployed := &heddlev1.GetControllerResponse{}
	laptop := &heddlev1.GetControllerResponse{Laptop: true}
	expect(t, checkRunners([]*heddlev1.Runner{
		{Name: "full", Online: true, Problem: "the disk is full"},
		{Name: "old", Online: true, Version: "0.1", Tools: []*heddlev1.Tool{{Name: "kilo", Problem: "not logged in"}}},
		{Name: "away"},
	}, deployed), "problem runners: full .*disk", "problem runners: kilo is withdrawn on old: not logged in",
		"note runners: old is release 0.1", "note runners: offline: away")
	expect(t, checkRunners([]*heddlev1.Runner{{Name: "own", Online: true, OnlyRun: "r"}}, deployed),
		"problem runners: no runner")
	expect(t, checkRunners([]*heddlev1.Runner{{Name: "away"}}, laptop), "problem runners: away .*not deployed")
	expect(t, checkClaims([]*heddlev1.Claim{
		{Id: "held", State: heddlev1.ClaimState_CLAIM_STATE_HELD},
		{Id: "5c1f", State: heddlev1.ClaimState_CLAIM_STATE_QUARANTINED, Paths: []string{"/srv"}},
	}), "problem runners: .*/srv.*`heddle claims release 5c1f`")
	expect(t, checkProducers(t.Context(), []*heddlev1.Producer{
		{
			Name: "p",
			Status: &heddlev1.ProducerStatus{
				Cooling: "status 429", Hosts: []*heddlev1.ProducerHost{{Runner: "a"}, {Runner: "b", Problem: "no key"}},
			},
		},
		{Name: "new"},
	}, "", false), "ok producers: p is served by a ", "note producers: p cannot be used on b", "note producers: .*429",
		"note producers: no runner has tried new")
}

// unsetToken lasts until the test ends.
func unsetToken(t *testing.T) {
	t.Setenv("HEDDLE_TOKEN", "")
	if err := os.Unsetenv("HEDDLE_TOKEN"); err != nil {
		t.Fatal(err)
	}
}
