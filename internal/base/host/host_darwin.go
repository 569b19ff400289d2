package host

import (
	"os/exec"
	"regexp"

	"golang.org/x/sys/unix"
)

func systemID() string {
	out, _ := exec.Command("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice").Output()
	if match := regexp.MustCompile(`"IOPlatformUUID" = "([^"]+)"`).FindSubmatch(out); match != nil {
		return string(match[1])
	}
	return ""
}

func systemBootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

func memory() uint64 {
	size, _ := unix.SysctlUint64("hw.memsize")
	return size
}
