package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const takenFile = "lease.json"

// makeFolder returns a new folder for a lease: in the run's workspace, where a
// sandboxed harness may write, or in the working directory if this machine does
// not have that.
func makeFolder(run *heddlev1.Run, task string) (string, error) {
	root := run.GetWorkspace().GetPath()
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		root = "."
	}
	private, err := project.MakePrivateDir(root)
	var folder string
	if err == nil {
		// With a colon, no folder below it could be put on a PATH.
		folder, err = os.MkdirTemp(private, strings.ReplaceAll(task, ":", "-")+"-")
	}
	if err != nil {
		return "", fmt.Errorf("make a folder for task %s: %w", task, disk.Explain(err, private))
	}
	return folder, nil
}

// removeFolder returns the project if the working directory went with the folder.
func removeFolder(folder string) (project string) {
	_ = disk.RemoveAll(folder) // What stays costs only space.
	if _, err := os.Getwd(); err != nil {
		return filepath.Dir(filepath.Dir(folder))
	}
	return ""
}

func save(folder string, taken *Taken) error {
	data, err := json.Marshal(taken)
	if err == nil {
		err = os.WriteFile(taken.PromptFile, []byte(taken.Prompt), 0o600)
	}
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(folder, takenFile), data, 0o600)
}

// load returns what Take returned for an attempt. Only a folder that Take made
// for that very lease has it, so no other is ever removed.
func load(run string, attempt *heddlev1.Attempt) (*Taken, error) {
	taken := &Taken{}
	data, err := os.ReadFile(filepath.Join(attempt.GetFolder(), takenFile))
	if err == nil {
		err = json.Unmarshal(data, taken)
	}
	if name := LeaseName(run, attempt.GetId()); err != nil || taken.Lease != name {
		return nil, errcode.LeaseElsewhere.Wrap(
			fmt.Errorf("this machine does not have the folder %s of lease %s", attempt.GetFolder(), name), name)
	}
	return taken, nil
}
