//go:build hosts && linux

package units

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// The machine's root is this user outside, and so has no right to anything of the host's.
const firstID, ids = 1 << 29, 1 << 16

const deployDir = "../../../../examples/deploy"

// boot makes a root folder of the host's /usr, read-only, and the test's own files. That takes no
// time, where debootstrap takes a minute.
const boot = `
cd "$1"
mount --make-rprivate /
mount --bind "$1" "$1" && cd "$1"
mount --rbind /usr usr && mount -o remount,bind,ro usr
mount --bind local usr/local
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
for node in null zero full random urandom tty; do touch dev/$node && mount --bind /dev/$node dev/$node; done
touch dev/console && mount --bind var/log/console dev/console
mkdir dev/pts && mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts && ln -s pts/ptmx dev/ptmx
pivot_root . old && umount -l /old
exec /usr/lib/systemd/systemd --unit=multi-user.target --log-target=console
`

// machine is a running systemd that knows no unit of the host's.
type machine struct {
	t    *testing.T
	site *rig.Site
	root string
	pid  int
}

func startMachine(t *testing.T) *machine {
	site := rig.New(t)
	root, err := os.MkdirTemp("", "units")
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, os.RemoveAll(root)) })
	m := &machine{t: t, site: site, root: root}
	m.layOut(site.Host("outside").Command().Path)

	group, err := os.Open(makeCgroup(t, site))
	rig.Check(t, err)
	defer group.Close()
	shifted := []syscall.SysProcIDMap{{ContainerID: 0, HostID: firstID, Size: ids}}
	first := exec.Command("/bin/sh", "-ec", boot, "sh", root)
	first.Dir = "/"
	first.Env = []string{
		"PATH=/usr/sbin:/usr/bin", "container=test", "SYSTEMD_UNIT_PATH=/etc/systemd/system", "SYSTEMD_GENERATOR_PATH=/none",
	}
	console, err := os.OpenFile(m.path("/var/log/console"), os.O_WRONLY|os.O_APPEND, 0)
	rig.Check(t, err)
	defer console.Close()
	first.Stdout, first.Stderr = console, console
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS | syscall.CLONE_NEWCGROUP,
		UidMappings: shifted, GidMappings: shifted, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
		UseCgroupFD: true, CgroupFD: int(group.Fd()), Pdeathsig: syscall.SIGKILL, Setsid: true,
	}
	// Pdeathsig comes when the thread ends, and a relay ends whichever one it gets. This one now lasts for the test.
	runtime.LockOSThread()
	rig.Check(t, first.Start())
	m.pid = first.Process.Pid
	ended := make(chan struct{})
	go func() {
		_ = first.Wait() // It ends by the signal below, or the test fails anyway.
		close(ended)
	}()
	t.Cleanup(func() {
		_ = first.Process.Kill() // The kernel then ends all that is in its namespace.
		<-ended
		for _, log := range []string{"console", "heddle-controller", "heddle-runner"} {
			if t.Failed() {
				t.Logf("%s:\n%.20000s", log, m.log(log))
			}
		}
	})
	site.Await("systemd", func() bool {
		select {
		case <-ended:
			t.Fatal("systemd did not start")
		default:
		}
		_, err := os.Stat(fmt.Sprintf("/proc/%d/root/run/systemd/private", m.pid))
		return err == nil
	})
	return m
}

func (m *machine) path(inside string) string { return filepath.Join(m.root, inside) }

func (m *machine) log(name string) string {
	text, _ := os.ReadFile(m.path("/var/log/" + name)) // A service that never started has none.
	return string(text)
}

func (m *machine) layOut(heddle string) {
	for _, dir := range strings.Fields("usr local/bin proc sys dev run old root tmp var/tmp var/lib etc/systemd/system") {
		rig.Check(m.t, os.MkdirAll(m.path(dir), 0o755))
	}
	for _, link := range []string{"bin", "sbin", "lib", "lib64"} {
		rig.Check(m.t, os.Symlink("usr/"+link, m.path(link)))
	}
	files := map[string]string{
		"etc/passwd":      "root:x:0:0::/root:/bin/sh\n",
		"etc/group":       "root:x:0:\n",
		"etc/hosts":       "127.0.0.1 localhost\n",
		"etc/machine-id":  strings.Repeat("1", 32) + "\n",
		"var/log/console": "",
	}
	for _, target := range strings.Fields("sysinit basic multi-user network-online shutdown") {
		files["etc/systemd/system/"+target+".target"] = "[Unit]\nDefaultDependencies=no\n"
	}
	// The units stay as they are shipped. These only stand in for a journal, and shorten the pause.
	for _, service := range []string{"heddle-controller", "heddle-runner"} {
		files["etc/systemd/system/"+service+".service.d/test.conf"] = fmt.Sprintf(
			"[Service]\nStandardOutput=append:/var/log/%s\nRestartSec=100ms\n", service)
	}
	for name, text := range files {
		rig.WriteFile(m.t, m.path(name), text)
	}
	rig.System(m.t, "cp", "-r", deployDir, m.path("root/archive"))
	rig.System(m.t, "cp", heddle, m.path("local/bin/heddle"))
	rig.System(m.t, "chmod", "-R", "u=rwX,go=rX", m.root)
	rig.System(m.t, "chmod", "1777", m.path("tmp"), m.path("var/tmp"))
	rig.System(m.t, "chown", "-hR", fmt.Sprintf("%d:%[1]d", firstID), m.root)
}

// makeCgroup returns a new one below the test's own, which belongs to the machine's root.
func makeCgroup(t *testing.T, site *rig.Site) string {
	mount, _, _ := strings.Cut(rig.System(t, "findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"), "\n")
	_, own, _ := strings.Cut(rig.ReadFile(t, "/proc/self/cgroup"), "0::")
	dir, err := os.MkdirTemp(filepath.Join(mount, strings.TrimSpace(own)), "heddle-units-")
	rig.Check(t, err)
	t.Cleanup(func() {
		site.Await("the cgroup to be empty", func() bool {
			return strings.Contains(rig.ReadFile(t, filepath.Join(dir, "cgroup.events")), "populated 0")
		})
		var groups []string
		rig.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		}))
		for _, group := range slices.Backward(groups) {
			rig.Check(t, os.Remove(group))
		}
	})
	rig.Check(t, os.Chmod(dir, 0o755))
	for _, name := range []string{".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"} {
		rig.Check(t, os.Chown(filepath.Join(dir, name), firstID, firstID))
	}
	return dir
}

// try runs a script as the machine's root.
func (m *machine) try(script string) (string, error) {
	cmd := exec.Command("nsenter", "--target", strconv.Itoa(m.pid), "--all", "--root", "--wd", "/bin/sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"}
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (m *machine) run(script string) string {
	m.t.Helper()
	output, err := m.try(script)
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}
