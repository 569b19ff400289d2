package sandbox

import (
	"cmp"
	"crypto/rand"
	"os"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// This file gives a launch its temporary folder at the level FILES. The host's /tmp stays
// closed to it, since that has the files and sockets of the user and of other tasks.

// maxTemp leaves room for Chromium's socket, in the 107 bytes that a socket's path may have.
const maxTemp = 56

// shortNames maps folders whose paths are too long to symlinks that lead there.
type shortNames map[string]string

// of returns dir itself if that is short, or if there is no place for a link.
func (n *shortNames) of(dir string) string {
	if len(dir) <= maxTemp {
		return dir
	}
	if target, _ := os.Readlink((*n)[dir]); target == dir {
		return (*n)[dir]
	}
	name := "/tmp/heddle-" + rand.Text()[:12]
	if os.Symlink(dir, name) != nil {
		return dir
	}
	if *n == nil {
		*n = shortNames{}
	}
	(*n)[dir] = name
	return name
}

func (n *shortNames) remove() {
	for _, name := range *n {
		_ = os.Remove(name)
	}
	*n = nil
}

func (f *files) giveTemp(a *Attempt, s *start, fence *fence) {
	dir := f.temp.of(cmp.Or(s.Paths.Temp, f.box.folders.temp()))
	s.Paths.Temp = dir
	a.giveTemp(s, dir)
	var variables []string
	extend := func(name string, options ...string) {
		options = present(append(options, environ.Lookup(s.process.Env, name))...)
		variables = append(variables, name+"="+strings.Join(options, " "))
	}
	// Java asks neither TMPDIR nor HOME.
	extend("JAVA_TOOL_OPTIONS", `"-Djava.io.tmpdir=`+dir+`"`, `"-Duser.home=`+environ.Lookup(s.process.Env, "HOME")+`"`)
	if os.Geteuid() == 0 { // Here root cannot give a file away, and tar would fail for that.
		extend("TAR_OPTIONS", "--no-same-owner")
	}
	runtimeDir := environ.Lookup(s.process.Env, "XDG_RUNTIME_DIR")
	if runtimeDir != "" && fence.policy.Rules.At(runtimeDir).Access == policy.Hide {
		variables = append(variables, "XDG_RUNTIME_DIR="+dir)
	}
	s.process.Env = environ.Merge(s.process.Env, variables)
}
