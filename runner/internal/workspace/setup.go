package workspace

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// setupRecord remembers which setup filled a folder's caches.
type setupRecord interface {
	Setup() string
	SetSetup(stamp string) error
}

func setUpUnlessCached(dir string, spec *heddlev1.Workspace, record setupRecord, run func() error) error {
	// Without a cache, nothing that setup made has survived.
	if len(spec.GetCache()) == 0 {
		return run()
	}
	inputs, err := readSetupInputs(dir, spec.GetSetupInputs(), spec.GetCache())
	if err != nil {
		return fault.New(fault.Setup, "read setup_inputs: %s", err)
	}
	if record.Setup() == setupStamp(dir, spec, inputs) {
		return nil
	}
	if err := record.SetSetup(""); err != nil {
		return err
	}
	if err := run(); err != nil {
		return err
	}
	return record.SetSetup(setupStamp(dir, spec, inputs))
}

// setupStamp sums up what makes a cache good. That includes which of its paths
// are there, since a task may remove one, and the boot, since nothing flushes it.
func setupStamp(dir string, spec *heddlev1.Workspace, inputs []string) string {
	var present []bool
	for _, entry := range spec.GetCache() {
		literal, _ := scope.Prefix(entry)
		_, err := os.Lstat(filepath.Join(dir, literal))
		present = append(present, err == nil)
	}
	facts := fmt.Appendf(nil, "%q %q %v %q %q", spec.GetSetup(), spec.GetCache(), present, inputs, host.BootID())
	return digest.Of(facts).String()
}

// readSetupInputs returns a line for each input file, with its digest, sorted.
func readSetupInputs(dir string, inputs, cache scope.Scope) (lines []string, err error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	err = filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == dir {
			return err
		}
		name := strings.TrimPrefix(file[len(dir):], "/")
		if entry.IsDir() && (entry.Name() == ".git" || cache.Contains(name) || !inputs.MayContainBelow(name)) {
			return fs.SkipDir
		}
		if !inputs.Contains(name) {
			return nil
		}
		// Stat follows a link, as setup would.
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
			return nil
		}
		sum, err := hashFile(file)
		lines = append(lines, fmt.Sprintf("%s %x", name, sum))
		return err
	})
	slices.Sort(lines)
	return lines, err
}

func hashFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}
