package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner"
)

// machine is what there is to know of why a host has the sandbox that it has.
type machine struct {
	level heddlev1.SandboxLevel
	// problem is why the full level could not be set up.
	problem string
	// openSockets is why a task can connect to the host's hidden sockets, if it can.
	openSockets string
	// isOff says that the user has chosen to do without.
	isOff bool

	isMac, isRoot bool
	// kernel is Linux's release, and landlock its version of that, or 0.
	kernel   string
	landlock int
	// settings has those of the kernel's that bear on namespaces, by sysctl's names.
	settings map[string]string
	// program is heddle's real path, and profile the AppArmor profile that it runs under.
	program, profile string
	inContainer      bool
	// unit is the systemd service that it runs in, if any.
	unit string
	// isFiltered says that seccomp limits its system calls, and isProcMasked that parts of /proc are covered.
	isFiltered, isProcMasked bool
	// home is HEDDLE_HOME, and homeType the type of its filesystem if no overlay can write there.
	home, homeType string
}

const (
	apparmorSetting = "kernel.apparmor_restrict_unprivileged_userns"
	cloneSetting    = "kernel.unprivileged_userns_clone"
	oldestKernel    = "5.12"
	// dockerFlags lift what keeps a container from making namespaces, mounting, and mounting /proc.
	dockerFlags = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
)

// namespaceLimits are the settings that forbid a kind of namespace if they are 0.
var namespaceLimits = []string{
	"user.max_user_namespaces", "user.max_mnt_namespaces", "user.max_pid_namespaces", "user.max_net_namespaces",
	"user.max_ipc_namespaces",
}

func (e exam) checkSandbox(context.Context) []Finding {
	if !e.isLaptop() && !e.home.HasRunner() {
		return nil // Its tasks run on the fleet.
	}
	dir := nearestExisting(string(e.home))
	tried, err := runner.TrySandbox(dir)
	if err != nil {
		return []Finding{Sandbox.note("cannot try one: "+err.Error(), "set HEDDLE_HOME to a folder that you can write")}
	}
	m := surveyMachine(e.executable, dir)
	m.level = tried.GetLevel()
	m.problem = tried.GetProblem()
	m.openSockets = tried.GetOpenSockets()
	m.home = string(e.home)
	mode, _ := submit.SandboxMode(0) // A run reports a bad value.
	m.isOff = mode == heddlev1.SandboxMode_SANDBOX_MODE_OFF
	return m.diagnose()
}

// diagnose says which level the machine has, and then each thing that keeps it from the full one.
func (m machine) diagnose() []Finding {
	const (
		off   = "choose `--sandbox off`, or set " + submit.SandboxVariable + "=off"
		steps = "the full level needs the following"
	)
	var level Finding
	switch {
	case m.isOff:
		return []Finding{Sandbox.note("it is off, so a task can do all that you can; this machine allows the level "+
			words.Of(m.level), "unset "+submit.SandboxVariable+" to have it")}
	case m.level == heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL:
		return []Finding{Sandbox.ok("level full: a task has its own files, processes and network")}
	case m.level == heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES:
		level = Sandbox.note("level files: "+m.lacks(), steps)
	default:
		level = Sandbox.problem("there is none, so commands can do all that you can, and agents are refused",
			"to let agents run all the same, "+off+"; "+steps)
	}
	causes := m.causes()
	if len(causes) == 0 {
		causes = append(causes, Sandbox.note("the full level cannot be set up: "+m.problem,
			"see whether "+command("unshare", "-Urmpfn", "--mount-proc", "true")+" works, and what the kernel's log says if not"))
	}
	return append([]Finding{level}, causes...)
}

// lacks says what the level FILES leaves open with this kernel.
func (m machine) lacks() string {
	can := []string{"list hidden folders", "change the modes of your files"}
	// Where the sockets are closed, the same filter makes up for what the oldest Landlock lacks.
	if m.openSockets != "" && m.landlock < 3 {
		can = append(can, "empty your files")
	}
	if m.landlock < 6 {
		can = append(can, "signal your processes")
	}
	if m.openSockets != "" {
		can = append(can, "connect to sockets such as Docker's and ssh-agent's, since "+m.openSockets)
	}
	return "reads and writes are limited, but a task shares this machine's network, ports and terminals, " +
		"has no /tmp and no project path of its own, and can still " + words.And(can)
}

func (m machine) causes() (causes []Finding) {
	if m.isMac {
		return []Finding{Sandbox.note("macOS has neither namespaces nor Landlock",
			"run Heddle in a Linux virtual machine, or log in to a fleet of Linux runners")}
	}
	add := func(text, mend string) { causes = append(causes, Sandbox.note(text, mend)) }
	where := ""
	if m.inContainer {
		where = "on the container's host, "
	}
	if slices.Compare(majorMinor(m.kernel), majorMinor(oldestKernel)) < 0 {
		add("Linux "+m.kernel+" is too old", where+"install Linux "+oldestKernel+" or later")
	}
	for _, name := range namespaceLimits {
		if m.settings[name] == "0" {
			add(name+" is 0", where+"run "+lastingSetting(name, "15000"))
		}
	}
	if m.settings[cloneSetting] == "0" && (!m.isRoot || m.inContainer) {
		add(cloneSetting+" is 0", where+"run "+lastingSetting(cloneSetting, "1"))
	}
	if m.settings[apparmorSetting] == "1" && (!m.isRoot || m.inContainer) && !strings.HasPrefix(m.profile, "heddle ") {
		add("AppArmor gives a user namespace only to a program that has a profile ("+apparmorSetting+")",
			where+"run `echo "+shell.Word(apparmorProfile(m.program))+" | sudo tee /etc/apparmor.d/heddle && "+
				"sudo apparmor_parser -r /etc/apparmor.d/heddle`")
	}
	switch isConfined := strings.HasSuffix(m.profile, "(enforce)"); {
	case m.inContainer && (m.isFiltered || m.isProcMasked || isConfined):
		add("this container refuses namespaces, mounts or a new /proc",
			"start it with `docker run "+dockerFlags+"`, which leaves the container itself less confined")
	case m.unit != "" && (m.isFiltered || m.isProcMasked):
		add("the service "+m.unit+" limits system calls or covers parts of /proc",
			"run "+command("sudo", "systemctl", "edit", m.unit)+", add these lines under [Service], and restart it: "+
				"RestrictNamespaces=no, SystemCallFilter=, RestrictAddressFamilies=, ProtectKernelTunables=no, "+
				"ProtectKernelLogs=no, ProtectHostname=no, ProcSubset=all")
	case m.isFiltered:
		add("a seccomp filter limits this process's system calls, as another sandbox does", "start Heddle outside that")
	}
	if m.homeType != "" {
		mend := "set HEDDLE_HOME to a folder on a local disk, such as ext4, XFS or btrfs"
		if m.inContainer {
			mend = "put it on a volume, with " + command("docker", "run", "-v", "heddle:"+m.home)
		}
		add(fmt.Sprintf("%s is on %s, which cannot take an overlay's writes", m.home, m.homeType), mend)
	}
	return causes
}

func lastingSetting(name, value string) string {
	const file = "/etc/sysctl.d/99-heddle.conf"
	return fmt.Sprintf("`echo %s=%s | sudo tee -a %s && sudo sysctl -p %[3]s`", name, value, file)
}

// apparmorProfile is examples/deploy/heddle.apparmor on one line, for a program.
func apparmorProfile(program string) string {
	var path strings.Builder
	for _, b := range []byte(cmp.Or(program, "/usr/local/bin/heddle")) {
		if strings.IndexByte(`\"*?[]{}^@`, b) >= 0 {
			path.WriteByte('\\')
		}
		path.WriteByte(b)
	}
	return `abi <abi/4.0>, profile heddle "` + path.String() + `" flags=(unconfined) { userns, }`
}

// checkRunnersSandboxes has a note for each level below the full one that deployed runners have.
func checkRunnersSandboxes(runners []*heddlev1.Runner) (findings []Finding) {
	names := map[heddlev1.SandboxLevel][]string{}
	problems := map[heddlev1.SandboxLevel]string{}
	for _, r := range runners {
		if s := r.GetSandbox(); r.GetOnline() && r.GetOnlyRun() == "" && s.GetProblem() != "" {
			names[s.GetLevel()] = append(names[s.GetLevel()], r.GetName())
			problems[s.GetLevel()] = r.GetName() + ": " + s.GetProblem()
		}
	}
	for _, level := range []heddlev1.SandboxLevel{
		heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE, heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES,
	} {
		if names[level] != nil {
			findings = append(findings, Runners.note(
				fmt.Sprintf("the sandbox's level is %s on %s (%s)", words.Of(level), plain.Some(names[level]), problems[level]),
				"run `heddle doctor` there, as the runner's user; if that finds the full level, "+
					"take RestrictNamespaces and SystemCallFilter out of the runner's service"))
		}
	}
	return findings
}
