package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// releasedCommit is the oldest release, whose state every later one must open.
const releasedCommit = "cbbc6be20fa0bafe02cadf664331799163e4696c"

var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "heddle-released-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := rig.Main(m)
	_ = os.RemoveAll(buildDir)
	os.Exit(status)
}

var errShallow = errors.New("this shallow clone lacks the released commit; get it with `git fetch --unshallow`")

var buildReleased = sync.OnceValues(func() (string, error) {
	const top = "../../../.."
	if _, err := output(top, "git", "cat-file", "-e", releasedCommit); err != nil {
		if shallow, _ := output(top, "git", "rev-parse", "--is-shallow-repository"); shallow == "true" {
			return "", errShallow
		}
		return "", fmt.Errorf("the history lacks the released commit: %w", err)
	}
	archive, binary := filepath.Join(buildDir, "source.tar"), filepath.Join(buildDir, "heddle")
	if _, err := output(top, "git", "archive", "--output", archive, releasedCommit); err != nil {
		return "", err
	}
	if _, err := output(buildDir, "tar", "-xf", archive); err != nil {
		return "", err
	}
	_, err := output(buildDir, "env", "CGO_ENABLED=0", "go", "build", "-buildvcs=false", "-o", binary, ".")
	return binary, err
})

func output(dir, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, out)
	}
	return string(bytes.TrimSpace(out)), err
}

// releasedHost adds a machine on which the released binary is installed.
func releasedHost(t *testing.T, site *rig.Site, name string) *rig.Host {
	t.Helper()
	binary, err := buildReleased()
	if errors.Is(err, errShallow) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	rig.Check(t, err)
	host := site.Host(name)
	host.UseBinary(binary)
	// A released plan has no `sandbox` key, but its tasks can read the folders on their PATH.
	rig.Check(t, os.MkdirAll(site.Path("signals"), 0o755))
	path := slices.IndexFunc(host.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
	host.Env[path] += ":" + site.Path("signals")
	return host
}

// record is what some commands printed before an upgrade, by command line.
type record map[string]string

func (r record) note(host *rig.Host, commands ...string) {
	for _, command := range commands {
		r[command] = host.Heddle(strings.Fields(command)...)
	}
}

// check runs the commands again. JSON may have gained keys, and all else must be the same.
func (r record) check(t *testing.T, host *rig.Host) {
	t.Helper()
	for command, before := range r {
		after := host.Heddle(strings.Fields(command)...)
		if before == "" {
			t.Errorf("heddle %s printed nothing to compare", command)
		} else if !strings.HasSuffix(command, "--json") {
			if after != before {
				t.Errorf("heddle %s printed\n%s\nand now prints\n%s", command, before, after)
			}
		} else if lost := firstLoss("", values(t, before), values(t, after)); lost != "" {
			t.Errorf("heddle %s: %s", command, lost)
		}
	}
}

func values(t *testing.T, text string) (all []any) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var value any
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return all
		}
		rig.Check(t, err)
		all = append(all, value)
	}
}

// firstLoss describes a value of before that after does not have, or returns "".
func firstLoss(at string, before, after any) string {
	switch before := before.(type) {
	case map[string]any:
		members, _ := after.(map[string]any)
		for key, value := range before {
			if lost := firstLoss(at+"/"+key, value, members[key]); lost != "" {
				return lost
			}
		}
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			return fmt.Sprintf("%s had %d entries, and has %d", at, len(before), len(items))
		}
		for i, value := range before {
			if lost := firstLoss(fmt.Sprint(at, "/", i), value, items[i]); lost != "" {
				return lost
			}
		}
	default:
		if before != after {
			return fmt.Sprintf("%s was %v, and is %v", at, before, after)
		}
	}
	return ""
}
