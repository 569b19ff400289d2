package doctor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/inventory"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/home"
)

func (e exam) checkHome() (findings []Finding) {
	home := string(e.home)
	nearest := nearestExisting(home)
	// The slash makes a file fail too.
	if err := unix.Access(nearest+"/", unix.W_OK|unix.X_OK); err != nil {
		return []Finding{
			Home.problem(fmt.Sprintf("cannot keep state in %s: %s: %v", home, nearest, err),
				"set HEDDLE_HOME to a folder that you can write"),
		}
	}
	if err := disk.CheckFree(home, e.minFree); err != nil {
		findings = append(findings,
			Home.problem(err.Error(), "free some space there, or set HEDDLE_HOME to a folder on another disk"))
	}
	private := []string{
		e.home.KeyDir(), e.home.ControllerDir(), e.home.LoginFile(), e.home.TokenFile(token()), e.home.RunnerIdentity(),
	}
	saved, _ := os.ReadDir(e.home.KeyDir()) // A key that cannot be read is found with its producer.
	for _, key := range saved {
		private = append(private, filepath.Join(e.home.KeyDir(), key.Name()))
	}
	for _, path := range private {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 {
			findings = append(findings, Home.problem(
				fmt.Sprintf("%s holds a secret, and its mode %04o lets other users in", path, info.Mode().Perm()),
				"run "+command("chmod", "go-rwx", path)))
		}
	}
	if findings == nil {
		return []Finding{Home.ok("%s can be written, and has room", home)}
	}
	return findings
}

func nearestExisting(path string) string {
	for !exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

func (e exam) isLaptop() bool {
	return token() == "" && !exists(e.home.LoginFile()) && !e.home.HasRunner()
}

func (e exam) checkTools(ctx context.Context) (findings []Finding) {
	laptop := e.isLaptop()
	probes, err := inventory.Probe(ctx, laptop)
	if err != nil {
		return []Finding{Tools.problem(err.Error(), "check PATH")}
	}
	findings = checkACP()
	if len(probes) == 0 && findings != nil {
		return findings
	}
	if len(probes) == 0 && !laptop && !e.home.HasRunner() {
		return []Finding{Tools.ok("none here, and none needed: %s lists those of the fleet", command("heddle", "runners"))}
	}
	if len(probes) == 0 {
		return []Finding{
			Tools.note("no agent tool is on PATH ("+strings.Join(adapter.Known(), ", ")+")",
				"install one to run its tasks on this machine; commands and producers need none"),
		}
	}
	for _, probe := range probes {
		if probe.Err == nil {
			findings = append(findings, Tools.ok("%s %s at %s", probe.Name, probe.Version, probe.Path))
			continue
		}
		mend := "put what it lacks on PATH or install it again, until " + command(probe.Path, "--version") + " works"
		if !laptop {
			mend += "; a deployed runner passes on only the variables that --env and --pass-env name, beside HOME, " +
				"PATH and the like"
		}
		findings = append(findings,
			Tools.problem(fmt.Sprintf("%s at %s does not run: %.500v", probe.Name, probe.Path, probe.Err), mend))
	}
	return findings
}

// checkACP starts no agent, since none has to know --version.
func checkACP() (findings []Finding) {
	for _, name := range slices.Sorted(maps.Keys(home.ACPCommands())) {
		if agent, err := home.ACPAgent(name); err != nil {
			findings = append(findings, Tools.problem(err.Error(), "correct "+home.ACPVariable+", or unset it"))
		} else {
			findings = append(findings, Tools.ok("%s is %s over ACP", name, agent.Program))
		}
	}
	return findings
}

func checkGateway(ctx context.Context) []Finding {
	base := os.Getenv("FAIGATE_BASE_URL")
	if base == "" {
		return nil
	}
	switch host, healthy, err := resolve.GatewayHealth(ctx, base); {
	case err != nil:
		return []Finding{
			Gateway.problem(err.Error(), "set FAIGATE_BASE_URL to a running gateway's http://HOST:PORT/v1, or unset it"),
		}
	case healthy < 1:
		return []Finding{
			Gateway.problem("the gateway at "+host+" has no healthy provider",
				"check the providers and their keys in the gateway's own configuration"),
		}
	default:
		return []Finding{Gateway.ok("the gateway at %s has %s", host, words.Count(healthy, "healthy provider"))}
	}
}

func checkGit(ctx context.Context) []Finding {
	const install = "install git " + project.OldestGit + " or later, and put it first on PATH"
	release, err := project.GitVersion(ctx)
	if err != nil {
		return []Finding{Git.problem(err.Error(), install)}
	}
	if slices.Compare(majorMinor(release), majorMinor(project.OldestGit)) < 0 {
		return []Finding{Git.problem(fmt.Sprintf("git %.40s is too old", release), install)}
	}
	if root, inside := project.Root("."); inside {
		if err := project.CheckRepository(ctx, root); err != nil && strings.Contains(err.Error(), "safe.directory") {
			return []Finding{Git.problem("git refuses the repository "+root+", because another user owns it",
				"if you trust that user, run "+command("git", "config", "--global", "--add", "safe.directory", root))}
		} else if err != nil {
			return []Finding{
				Git.problem(err.Error(),
					"mend the repository or git's configuration, until "+command("git", "-C", root, "status")+" works"),
			}
		}
	}
	return []Finding{Git.ok("git %s", release)}
}

// majorMinor leaves zero what it cannot read, which makes a release too old.
func majorMinor(release string) []int {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor)
	return []int{major, minor}
}
