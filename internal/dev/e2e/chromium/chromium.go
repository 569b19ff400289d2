// Package chromium starts a headless browser for a test, which reaches nothing but loopback.
package chromium

import (
	"cmp"
	"os"
	"os/exec"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// Start returns the Chromium on PATH, with a profile of its own. It ends with the test.
func Start(t testing.TB) *rod.Browser {
	first, _ := exec.LookPath("chromium")
	second, _ := exec.LookPath("chromium-browser")
	if first == "" && second == "" {
		t.Fatal("there is no chromium on PATH; on Debian: apt-get install -y chromium")
	}
	chromium := launcher.New().Bin(cmp.Or(first, second)).Leakless(false).NoSandbox(os.Geteuid() == 0).
		UserDataDir(t.TempDir()).Env("HOME="+t.TempDir(), "PATH="+os.Getenv("PATH")).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	control, err := chromium.Launch()
	rig.Check(t, err)
	t.Cleanup(func() {
		chromium.Kill()
		chromium.Cleanup()
	})
	return rod.New().ControlURL(control).NoDefaultDevice().WithPanic(func(err any) { t.Fatal(err) }).MustConnect()
}
