package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// Paths lists every path and socket that Heddle gives to one process of an attempt.
// Whatever else the process uses is the host's own, such as its toolchains and HOME.
// Each is absolute, and empty where there is none.
//
// A process learns of a path only from here, so a confinement that is built from
// this value leaves nothing out. Give a new path a field of its own.
type Paths struct {
	// The process may write these.

	// Dir is its working folder.
	Dir string
	// Shown is the path at which the process finds Dir, if that is another. See Inside.
	Shown string
	// Lent are the folders of the user's own project that it has too, since they are on its PATH.
	Lent []string
	// SetupHome is where the workspace keeps what its setup wrote to its home, if it does.
	SetupHome string
	// Claimed are the real paths that the task's claims cover. They need not exist.
	Claimed []string
	// Temp is the TMPDIR of an agent's tool, where its adapter may also leave settings.
	Temp string
	// Plan is the file for the tasks that it plans, in a folder of its own.
	Plan string
	// Progress is the file in which a script notes which of its commands it has reached.
	Progress string

	// It reads these.

	// GitObjects and GitHistory are the folders from which the repository in Dir borrows its objects.
	GitObjects, GitHistory string
	// Diff is the file with the change that a gate judges.
	Diff string
	// Script has a script that is too long to be an argument, or that names its interpreter.
	Script string
	// Private are the login and settings of an agent's tool, which are hidden. Furnish gives it copies,
	// except in a folder of the host that its plan lets it write to.
	Private []string
	// Skills is the folder with the files of loaded skills.
	Skills string

	// It executes these.

	// Program is what is started.
	Program string
	// Agent is what Program starts, if that is the ACP client.
	Agent string
	// SkillBridge is what an agent's tool starts to reach SkillSocket.
	SkillBridge string

	// It connects to these.

	// SkillSocket is the Unix socket at which the attempt's skills are served.
	SkillSocket string
	// ModelURL is where an agent reaches its model, if Heddle chose that. It may be
	// on the host's loopback.
	ModelURL string
	// Endpoints are the URLs at which an agent's tool reaches models by its own settings.
	Endpoints []string
}

// Inside returns the path by which the process knows one of the runner's. Only those
// in Dir differ.
func (p Paths) Inside(path string) string {
	rest, below := strings.CutPrefix(path, p.Dir)
	if p.Shown == "" || !below || rest != "" && rest[0] != filepath.Separator {
		return path
	}
	return filepath.Join(p.Shown, rest)
}

// PlanDir returns the folder that Plan lies in, or "".
func (p Paths) PlanDir() string {
	if p.Plan == "" {
		return ""
	}
	return filepath.Dir(p.Plan)
}

// TempDirs makes the private folders of one attempt, inside Root.
type TempDirs struct {
	Root string
	made []string
}

// New returns an empty folder.
func (t *TempDirs) New() (string, error) {
	dir := filepath.Join(t.Root, rand.Text()[:12])
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", fmt.Errorf("make a folder for the task: %w", disk.Explain(err, t.Root))
	}
	t.made = append(t.made, dir)
	return dir, nil
}

// RemoveAll removes the folders that New has made.
func (t *TempDirs) RemoveAll() (err error) {
	for _, dir := range t.made {
		err = errors.Join(err, disk.RemoveAll(dir))
	}
	t.made = nil
	return err
}
