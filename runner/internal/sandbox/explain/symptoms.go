package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// missedFiles are how well-known programs fail without a file of the home, which they do not name.
var missedFiles = []struct {
	symptom func() *regexp.Regexp
	inHome  string
}{
	{lazy.Regexp(`Host key verification failed`), ".ssh/known_hosts"},
	{lazy.Regexp(`Permission denied \(publickey`), ".ssh"},
	{lazy.Regexp(`could not read Username`), ".git-credentials"},
	{lazy.Regexp(`could not read Username|\b401\b`), ".netrc"},
	{lazy.Regexp(`Unable to locate credentials|no valid credential sources|config profile .* could not be found`), ".aws"},
	{lazy.Regexp(`gh auth login`), ".config/gh"},
	{lazy.Regexp(`gcloud auth|default credentials`), ".config/gcloud"},
	{lazy.Regexp(`az login`), ".azure"},
	{lazy.Regexp(`localhost:8080 was refused|no configuration has been provided`), ".kube"},
	{lazy.Regexp(`No secret key|gpg failed to sign`), ".gnupg"},
}

var (
	unauthorized = lazy.Regexp(`(?i)\bE?40[13]\b|unauthori[sz]ed|ENEEDAUTH|authentication`)
	needsPowers  = lazy.Regexp(`no new privileges|sudo: |snap-confine|newuidmap`)
)

func (l Launch) symptoms(output string) (causes []string) {
	for _, missed := range missedFiles {
		path := policy.Resolve(filepath.Join("/", l.Policy.Home, missed.inHome))
		if l.Policy.Rules.At(path).Access == policy.Hide && exists(path) && missed.symptom().MatchString(output) {
			causes = append(causes, fmt.Sprintf("the sandbox hides ~/%s; to read it, add %s", missed.inHome, l.Line("read", path)))
		}
	}
	for _, path := range l.Policy.Scrubbed {
		if unauthorized().MatchString(output) {
			causes = append(causes, fmt.Sprintf("the task has %s without its credentials; to give it those, add %s",
				l.Policy.Abbreviate(path), l.Line("read", path)))
		}
	}
	if len(l.Policy.Rules) > 0 && needsPowers().MatchString(output) {
		causes = append(causes, "sudo, snaps and rootless containers do not work in the sandbox; only "+
			l.line("sandbox: off")+" lifts that")
	}
	return causes
}

// isWritable reports whether this user could write a path outside the sandbox.
func isWritable(path string) bool {
	for !exists(path) {
		path = filepath.Dir(path)
	}
	return unix.Access(path, unix.W_OK) == nil
}

// foreignOnTheWay returns the first file between top and path whose owner or group a user namespace lacks, or "".
func foreignOnTheWay(path, top string) (foreign string) {
	for ; path != top && os.Geteuid() != 0; path = filepath.Dir(path) {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil && (int(stat.Uid) != os.Geteuid() || int(stat.Gid) != os.Getegid()) {
			foreign = path
		}
	}
	return foreign
}

var (
	wasKilled  = lazy.Regexp(`(?i)killed|status 137`)
	cannotFork = lazy.Regexp(`(?i)cannot fork|fork.*(temporarily unavailable|EAGAIN)|(create|spawn).*thread`)
)

func (l Launch) exhaustion(output string) (causes []string) {
	if l.OutOfMemory && wasKilled().MatchString(output) {
		causes = append(causes, "it ran out of memory; run fewer tasks at once, or use `runs_on` for a larger machine")
	}
	if l.MaxThreads > 0 && cannotFork().MatchString(output) {
		causes = append(causes, fmt.Sprintf("a task may have %d processes and threads here, a third of the runner's; "+
			"start fewer, or raise the runner's `ulimit -u`", l.MaxThreads))
	}
	return causes
}
