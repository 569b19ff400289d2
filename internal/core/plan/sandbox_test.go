package plan

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// parseTask compiles one task with some keys, under what else the plan has.
func parseTask(keys, rest string) (*heddlev1.Plan, error) {
	return Parse("plan.yaml", []byte("tasks:\n  - {id: t, "+keys+"}\n"+rest), Options{})
}

func TestSandboxKeysAsPeopleTypeThem(t *testing.T) {
	const defaults = "defaults: {secrets: A, services: {run: db, port: 1}, sandbox: {read: /a, network: none}}"
	const inherited = `secrets {names: "A"} services {run: "db" port: 1} `
	for _, tc := range []struct{ keys, rest, want string }{
		{"sandbox: off", "", "sandbox {off: true}"},
		{"sandbox: False", "", "sandbox {off: true}"},
		{"sandbox: on", "", ""},
		{"sandbox: {network: all, read: []}", "", ""},
		{"sandbox: {network: None}", "", "sandbox {network {}}"},
		{"sandbox: {network: []}", "", "sandbox {network {}}"},
		{"sandbox: {network: false}", "", "sandbox {network {}}"},
		{"sandbox: {network: [Example.COM., '*.a.b', 192.0.2.1, '[2001:DB8::1]', example.com]}", "",
			`sandbox {network {hosts: ["example.com", "*.a.b", "192.0.2.1", "2001:db8::1"]}}`},
		{"sandbox: {Read: ~/.a//b/, write: [/x/./y], ports: '80.0'}", "", `sandbox {read: "~/.a/b" write: "/x/y" ports: 80}`},
		{"secrets: []", "", "secrets {}"},
		{"secrets: none", "", "secrets {}"},
		{"for_each: 81, services: [{run: 'serve {{item}}', port: '{{item}}'}]", "", `services {run: "serve '81'" port: 81}`},
		{"gate: false", defaults, inherited + `sandbox {read: "/a" network {}}`},
		{"sandbox: {ports: 2, read: /b}", defaults, inherited + `sandbox {read: "/b" ports: 2 network {}}`},
		{"sandbox: off, secrets: [], services: []", defaults, "secrets {} sandbox {off: true}"},
		{"sandbox: {network: all}", defaults, inherited + `sandbox {read: "/a"}`},
		{"sandbox: on", "defaults: {sandbox: off}", ""},
		{"sandbox: {ports: 2}", "defaults: {sandbox: off}", "sandbox {ports: 2}"},
	} {
		p, err := parseTask("run: x, "+tc.keys, tc.rest)
		if err != nil {
			t.Errorf("%s: %v", tc.keys, err)
			continue
		}
		task := p.GetTasks()[0]
		got := &heddlev1.TaskSpec{Sandbox: task.GetSandbox(), Secrets: task.GetSecrets(), Services: task.GetServices()}
		want := &heddlev1.TaskSpec{}
		if err := prototext.Unmarshal([]byte(tc.want), want); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s under %q: got %v, want %s (%v)", tc.keys, tc.rest, got, tc.want, err)
		}
	}
}

func TestSandboxKeysThatAreRefused(t *testing.T) {
	var ports []string
	for port := range maxPorts + 1 {
		ports = append(ports, fmt.Sprint(port+1))
	}
	for _, tc := range []struct{ keys, rest, want string }{
		{"sandbox: strict", "", "pass --sandbox strict"},
		{"sandbox: none", "", "must be off, on, or a map"},
		{"sandbox: [off]", "", "sandbox must be a map"},
		{"sandbox: {writes: /a}", "", `did you mean "write"?`},
		{"network: none", "", "it belongs under sandbox"},
		{"write: a", "", `did you mean "writes"?`},
		{"sandbox: {read: src}", "", `task "t": sandbox.read has "src", which must start with / or ~/`},
		{"sandbox: {read: ~ada/x}", "", "must start with / or ~/"},
		{"sandbox: {write: $HOME/x}", "", "no shell expands"},
		{"sandbox: {write: ~/}", "", "is too much"},
		{"sandbox: {write: ~/../x}", "", `without "." and ".."`},
		{"sandbox: {read: '/a/*.pem'}", "", "is a pattern"},
		{"sandbox: {ports: 0}", "", "from 1 to 65535"},
		{"sandbox: {ports: 65536}", "", "from 1 to 65535"},
		{"sandbox: {ports: 8000-8010}", "", "list single ports"},
		{"sandbox: {ports: [80, 80]}", "", "has 80 twice"},
		{"sandbox: {ports: [" + strings.Join(ports, ",") + "]}", "", "more than the limit of 64"},
		{"sandbox: {network: 'https://u:hunter2@a.example/x'}", "", `write "a.example"`},
		{"sandbox: {network: 'a.example:443'}", "", `write "a.example"`},
		{"sandbox: {network: .example}", "", `write "*.example"`},
		{"sandbox: {network: 'a.*.example'}", "", "is no host"},
		{"sandbox: {network: 192.0.2}", "", "is no host"},
		{"sandbox: {network: 192.0.2.0/24}", "", "is a range"},
		{"sandbox: {network: localhost}", "", "in sandbox.ports"},
		{"sandbox: {network: 'fe80::1'}", "", "link-local"},
		{"sandbox: {network: [all, a.example]}", "", "write it alone"},
		{"secrets: [$TOKEN]", "", "as in TOKEN"},
		{"secrets: [TOKEN=hunter2]", "", "list names alone"},
		{"secrets: {TOKEN: hunter2}", "", "must be a list"},
		{"secrets: HEDDLE_TOKEN", "", "Heddle's own"},
		{"services: npm start", "", "a command and its port"},
		{"services: {run: a}", "", "without a port"},
		{"services: {port: 1}", "", "whose run is empty"},
		{"services: {run: '{{vars.a}}', port: 1}", "", "services.run uses the var"},
		{"services: [{run: a, port: 1}, {run: b, port: 1}]", "", "has port 1 twice"},
		{"services: {run: a, port: 1}, sandbox: {ports: 1}", "", "keep one"},
		{"gate: false", "workspace: {secrets: A}", "workspace: secrets is for setup alone"},
		{"gate: false", "workspace: {sandbox: off}", "workspace: sandbox is for setup alone"},
		{"for_each: [a, b]", "defaults: {sandbox: {read: a}}", "plan.yaml:3: defaults: sandbox.read"},
	} {
		_, err := parseTask("run: x, "+tc.keys, tc.rest)
		if got := fmt.Sprint(err); strings.Count(got, tc.want) != 1 || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s once", tc.keys, got, tc.want)
		}
	}
	if _, err := parseTask("approval: Well, sandbox: off", ""); !strings.Contains(fmt.Sprint(err), "refused on an approval") {
		t.Errorf("an approval: got %v", err)
	}
}

func TestTheControllerChecksSandboxKeysToo(t *testing.T) {
	for spec, want := range map[string]string{
		`sandbox {off: true ports: 1}`:           "can have no other key",
		`sandbox {write: "/a/"}`:                 "must be written without",
		`sandbox {ports: 70000}`:                 "not a port",
		`sandbox {network {hosts: "A.example"}}`: "is no host",
		`secrets {names: "HEDDLE_JOIN"}`:         "Heddle's own",
		`services {run: "x" port: 70000}`:        "without a port",
	} {
		p, _ := parseTask("run: x", "")
		keys := &heddlev1.TaskSpec{}
		if err := prototext.Unmarshal([]byte(spec), keys); err != nil {
			t.Fatal(err)
		}
		proto.Merge(p.GetTasks()[0], keys)
		if got := fmt.Sprint(Validate(p, nil)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestAHarnessIsGivenNoKeyThatItWouldIgnore(t *testing.T) {
	for keys, refused := range map[string]bool{
		"services: {run: a, port: 1}": true, "sandbox: {network: none}": true, "sandbox: {ports: 1}, secrets: A": false,
	} {
		p, err := parseTask("prompt: Write it., role: worker, "+keys, "")
		if err != nil || (CheckInPlace(p) != nil) != refused {
			t.Fatalf("%s: got %v and %v", keys, err, CheckInPlace(p))
		}
		p.InPlace = heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER
		if err := CheckInPlace(p); err != nil {
			t.Errorf("%s, for a producer: %v", keys, err)
		}
	}
}

func TestWhichRunnersTakeATask(t *testing.T) {
	type sandbox = heddlev1.RunnerSandbox
	const (
		full  = heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL
		files = heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES
		none  = heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE
	)
	runners := []struct {
		name    string
		sandbox *sandbox
	}{
		{"strict", &sandbox{Mode: heddlev1.SandboxMode_SANDBOX_MODE_STRICT, Level: full}},
		{"full", &sandbox{Level: full}},
		{"files", &sandbox{Level: files}},
		{"none", &sandbox{Level: none}},
		{"off", &sandbox{Mode: heddlev1.SandboxMode_SANDBOX_MODE_OFF, Level: none}},
	}
	for _, tc := range []struct{ keys, rest, asks, refusedBy string }{
		{"run: x, secrets: [], services: {run: a, port: 1}, writes: src", "", "", ""},
		{"prompt: x", "", "", "none"},
		{"prompt: x, sandbox: off", "", "sandbox: off", "strict"},
		{"run: x, sandbox: {network: a.example}", "", "", "files none"},
		{"run: x", "workspace: {setup: x, sandbox: {network: none}}", "", "files none"},
		{"run: x, sandbox: {read: /a, write: /b, ports: 1}", "", "sandbox.read: /a sandbox.write: /b sandbox.ports: 1", "strict"},
		{"run: x, secrets: A", "", "secrets: A", "strict"},
		{"run: x, writes: [/srv, src]", "", "writes: /srv", "strict"},
		{"run: x", "workspace: {setup: x, secrets: A}", "workspace.secrets: A", "strict"},
		{"run: x", "workspace: {mode: direct, path: /p}", "a direct workspace: /p", "strict"},
		{"approval: Well", "workspace: {setup: x, secrets: A}\ndefaults: {sandbox: off}", "", ""},
	} {
		p, err := parseTask(tc.keys, tc.rest)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(Asks(p.GetWorkspace(), p.GetTasks()[0])); got != "["+tc.asks+"]" {
			t.Errorf("%s under %q asks for %s, want %s", tc.keys, tc.rest, got, tc.asks)
		}
		var refusedBy []string
		for _, runner := range runners {
			if SandboxNeedOf(p.GetWorkspace(), p.GetTasks()[0]).Refusal(runner.sandbox) != nil {
				refusedBy = append(refusedBy, runner.name)
			}
		}
		if got := strings.Join(refusedBy, " "); got != tc.refusedBy {
			t.Errorf("%s under %q is refused by %q, want %q", tc.keys, tc.rest, got, tc.refusedBy)
		}
	}
}
