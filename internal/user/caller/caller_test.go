package caller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhereTheWorkspaceIs(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", top)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Chdir(top)
	if err := errors.Join(err, os.MkdirAll("repo/plans/app", 0o755), os.Mkdir("plain", 0o755), os.Symlink("repo/plans", "link"),
		exec.Command("git", "init", "-q", "repo").Run()); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ name, file, workspace, override, want string }{
		{"the enclosing repository", "repo/plans/p.yaml", "{}", "", "repo"},
		{"else the plan's folder", "plain/p.yaml", "{}", "", "plain"},
		{"a path is from the plan's folder", "repo/plans/p.yaml", "app", "", "repo/plans/app"},
		{"an override is from here", "repo/plans/p.yaml", "app", "plain", "plain"},
		{"links are resolved", "link/p.yaml", "app", "", "repo/plans/app"},
		{"the parent of a link is the real one", "link/p.yaml", "..", "", "repo"},
		{"a piped plan stands in the working directory", "/dev/stdin", "{}", "", "."},
		{"and so does a substituted one", "/dev/fd/63", "plain", "", "plain"},
		{"as some shells name it", "/proc/self/fd/11", "plain", "", "plain"},
		{"a direct path stays as written", "p.yaml", "{mode: direct, path: link/absent}", "", "link/absent"},
	} {
		data := fmt.Appendf(nil, "workspace: %s\ntasks: [{id: a, run: ls}]", tc.workspace)
		p, err := Compile(Source{File: tc.file, Data: data, Workspace: tc.override}, false)
		if got := p.GetWorkspace().GetPath(); got != filepath.Join(top, tc.want) {
			t.Errorf("%s: got %s, %v", tc.name, got, err)
		}
	}
}

func TestALaptopRefusesWhatItCannotRunAlongWithOtherFaults(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	source := Source{File: filepath.Join(t.TempDir(), "p.yaml"), Data: []byte(`workspace: absent
tasks:
  - {id: a, tool: kilo, prompt: hi}
  - {id: b, run: ls, runs_on: {gpu: big}}
`)}
	for _, laptop := range []bool{true, false} {
		_, err := Compile(source, laptop)
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "absent does not exist") {
			t.Fatalf("got %v", err)
		}
		for _, fault := range []string{`p.yaml:3: task "a": the tool kilo`, `p.yaml:4: task "b": this machine lacks the label gpu=big`} {
			if strings.Contains(err.Error(), fault) != laptop {
				t.Errorf("laptop is %v, and the faults are:\n%v", laptop, err)
			}
		}
	}
}

func TestAStatusBecomesAKindAndPlainWords(t *testing.T) {
	for code, kind := range map[codes.Code]error{codes.NotFound: ErrInvalid, codes.Unavailable: ErrUnreachable, codes.Unauthenticated: ErrDenied, codes.DataLoss: nil} {
		err := FromStatus(fmt.Errorf("join: %w", status.Error(code, "why")))
		for _, other := range []error{ErrInvalid, ErrUnreachable, ErrDenied} {
			if err.Error() != "join: why" || errors.Is(err, other) != errors.Is(other, kind) {
				t.Errorf("%v: got %q, which is %v: %v", code, err, other, errors.Is(err, other))
			}
		}
	}
}

func TestAReceiptMustNameItsOwnAttempt(t *testing.T) {
	kept := Attempt{&heddlev1.Attempt{Id: "x", Runner: "r", Head: 2}, "retry", &heddlev1.Task{Id: "t", KeptFrom: "first"}}
	for i, change := range []func(*heddlev1.ArtifactReceipt){
		func(*heddlev1.ArtifactReceipt) {},
		func(r *heddlev1.ArtifactReceipt) { r.Run = "retry" },
		func(r *heddlev1.ArtifactReceipt) { r.Task = "u" },
		func(r *heddlev1.ArtifactReceipt) { r.Attempt = "y" },
		func(r *heddlev1.ArtifactReceipt) { r.Runner = "s" },
		func(r *heddlev1.ArtifactReceipt) { r.Head = 1 },
	} {
		receipt := &heddlev1.ArtifactReceipt{Run: "first", Task: "t", Attempt: "x", Runner: "r", Head: 2}
		change(receipt)
		if err := kept.checkBinding(receipt); (err == nil) != (i == 0) {
			t.Errorf("%v: got %v", receipt, err)
		}
	}
}

func TestOnlyALaptopsControllerMustHaveOurVersion(t *testing.T) {
	for _, laptop := range []bool{true, false} {
		conn := &Conn{route: &route{options: Options{Version: "v2"}, controller: &heddlev1.GetControllerResponse{Version: "v1", Laptop: laptop}}}
		if err := conn.checkVersion(); (err != nil) != laptop || laptop && !strings.Contains(err.Error(), "started by heddle v1") {
			t.Errorf("laptop is %v: got %v", laptop, err)
		}
	}
}

func TestADeadlineThatTheControllerSawFirstIsTheCallersOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for left, own := range map[time.Duration]bool{time.Millisecond: true, time.Minute: false} {
			ctx, cancel := context.WithTimeout(t.Context(), left)
			err := (&Conn{}).retry(ctx, func() error { return status.Error(codes.DeadlineExceeded, "too late") })
			if errors.Is(err, context.DeadlineExceeded) != own || (ctx.Err() != nil) != own {
				t.Errorf("with %v left: got %v, and the context has %v", left, err, ctx.Err())
			}
			cancel()
		}
	})
}
