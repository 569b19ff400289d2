package doctor

import (
	"os"
	"regexp"
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestEachCauseOfALowerSandboxHasItsStep(t *testing.T) {
	const (
		profile = `echo 'abi <abi/4.0>, profile heddle "/opt/my tools/heddle" flags=\(unconfined\) { userns, }' \| sudo tee`
		docker  = `docker run --security-opt seccomp=unconfined .* systempaths=unconfined`
		unknown = `cannot be set up: refused -> .*unshare`
	)
	for _, tc := range []struct {
		name   string
		change func(*machine)
		// want has a pattern for each finding after the first.
		want []string
	}{
		{"Ubuntu", func(m *machine) { m.settings[apparmorSetting] = "1" }, []string{profile}},
		{"Ubuntu, as root", func(m *machine) {
			m.settings[apparmorSetting] = "1"
			m.isRoot = true
		}, []string{unknown}},
		{"Ubuntu, with the profile", func(m *machine) {
			m.settings[apparmorSetting] = "1"
			m.profile = "heddle (unconfined)"
		}, []string{unknown}},
		{"no namespaces", func(m *machine) { m.settings["user.max_user_namespaces"] = "0" },
			[]string{`echo user.max_user_namespaces=15000 \| sudo tee -a (\S+) && sudo sysctl -p`}},
		{"only for root", func(m *machine) { m.settings[cloneSetting] = "0" }, []string{`unprivileged_userns_clone=1`}},
		{"Docker on Ubuntu, without a volume", func(m *machine) {
			m.settings[apparmorSetting] = "1"
			m.inContainer = true
			m.isFiltered = true
			m.homeType = "overlayfs"
		}, []string{`on the container's host, run .` + profile, docker, `docker run -v heddle:/state`}},
		{"a container that only masks /proc", func(m *machine) {
			m.inContainer = true
			m.isProcMasked = true
		}, []string{docker}},
		{"a service", func(m *machine) {
			m.unit = "ci.service"
			m.isFiltered = true
		}, []string{`systemctl edit ci.service.*RestrictNamespaces=no`}},
		{"a service without limits", func(m *machine) { m.unit = "ci.service" }, []string{unknown}},
		{"an old kernel", func(m *machine) { m.kernel = "5.4.0-200-generic" }, []string{`install Linux 5.12 or later`}},
		{"the oldest kernel", func(m *machine) { m.kernel = "5.12.0" }, []string{unknown}},
		{"NFS", func(m *machine) { m.homeType = "NFS" }, []string{`/state is on NFS.* -> set HEDDLE_HOME`}},
		{"macOS", func(m *machine) { *m = machine{level: m.level, isMac: true} }, []string{`Linux virtual machine`}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m := machine{
				level: heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES, problem: "refused", kernel: "6.8.0-31-generic",
				settings: map[string]string{apparmorSetting: "0", cloneSetting: "1"},
				program:  "/opt/my tools/heddle", profile: "unconfined", home: "/state",
			}
			tc.change(&m)
			findings := m.diagnose()
			if report := expect(t, findings, tc.want...); len(findings) != 1+len(tc.want) {
				t.Errorf("it finds too much or too little:\n%s", report)
			}
		})
	}
}

func TestWhatASandboxLevelLacksIsSaid(t *testing.T) {
	files := machine{level: heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES, landlock: 4}
	expect(t, files.diagnose(), `note sandbox: level files.*modes of your files and signal your processes ->`)
	files.landlock = 2
	files.openSockets = "Yama forbids it"
	expect(t, files.diagnose(), `empty your files, signal your processes and connect to sockets .*, since Yama forbids it ->`)
	files.landlock = 9
	files.openSockets = ""
	expect(t, files.diagnose(), `modes of your files ->`)

	none := machine{level: heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE}
	expect(t, none.diagnose(), `problem sandbox: .*agents are refused -> .*--sandbox off`)
	none.isOff = true
	expect(t, none.diagnose(), `note sandbox: it is off`)
}

func TestTheProfileToPasteIsTheShippedOne(t *testing.T) {
	shipped := must(os.ReadFile("../../../examples/deploy/heddle.apparmor"))
	rules := strings.Join(strings.Fields(regexp.MustCompile(`#.*`).ReplaceAllString(string(shipped), "")), " ")
	if want := apparmorProfile("/usr/local/bin/heddle"); rules != want {
		t.Errorf("the file has %s\nand doctor gives %s", rules, want)
	}
}
