package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// noUpperLayers are the filesystems to which an overlay cannot write.
var noUpperLayers = map[uint32]string{
	unix.NFS_SUPER_MAGIC: "NFS", unix.OVERLAYFS_SUPER_MAGIC: "overlayfs", unix.V9FS_MAGIC: "9p",
	unix.CIFS_SUPER_MAGIC: "CIFS", unix.SMB2_SUPER_MAGIC: "SMB", unix.FUSE_SUPER_MAGIC: "FUSE",
	unix.ECRYPTFS_SUPER_MAGIC: "eCryptfs", unix.MSDOS_SUPER_MAGIC: "FAT", unix.EXFAT_SUPER_MAGIC: "exFAT",
}

// surveyMachine leaves empty what it cannot read. dir is on the filesystem of Heddle's state.
func surveyMachine(executable, dir string) machine {
	m := machine{
		isRoot:   os.Geteuid() == 0,
		kernel:   readText("/proc/sys/kernel/osrelease"),
		settings: map[string]string{},
		profile:  readText("/proc/self/attr/apparmor/current"),
		inContainer: exists("/.dockerenv") || exists("/run/.containerenv") || exists("/run/systemd/container") ||
			os.Getenv("KUBERNETES_SERVICE_HOST") != "",
		isFiltered: strings.Contains(readText("/proc/self/status"), "Seccomp:\t2"),
	}
	m.program, _ = filepath.EvalSymlinks(executable)
	for _, name := range append([]string{apparmorSetting, cloneSetting}, namespaceLimits...) {
		m.settings[name] = readText("/proc/sys/" + strings.Replace(name, ".", "/", 1))
	}
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno == 0 {
		m.landlock = int(version)
	}
	_, group, _ := strings.Cut(readText("/proc/self/cgroup"), "0::/system.slice/")
	if unit, _, _ := strings.Cut(group, "/"); strings.HasSuffix(unit, ".service") {
		m.unit = unit
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter("/proc"))
	m.isProcMasked = slices.ContainsFunc(mounts, func(mount *mountinfo.Info) bool {
		return mount.Mountpoint != "/proc" && mount.Mountpoint != "/proc/sys/fs/binfmt_misc"
	})
	var filesystem unix.Statfs_t
	if unix.Statfs(dir, &filesystem) == nil {
		m.homeType = noUpperLayers[uint32(filesystem.Type)]
	}
	return m
}

func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
