package attempt

import (
	"context"
	"maps"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/inventory"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/dev/treetest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/producers"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

func TestMain(m *testing.M) {
	supervise.Init()
	m.Run()
}

// controller has no reports of earlier tasks, and one skill in its library.
type controller struct {
	heddlev1.UnimplementedRunnerServiceServer
	heddlev1.UnimplementedSkillServiceServer
}

func (controller) GetHandoffs(context.Context, *heddlev1.GetHandoffsRequest) (*heddlev1.GetHandoffsResponse, error) {
	return &heddlev1.GetHandoffsResponse{}, nil
}

func (controller) SearchSkills(context.Context, *heddlev1.SearchSkillsRequest) (*heddlev1.SearchSkillsResponse, error) {
	return &heddlev1.SearchSkillsResponse{Skills: []*heddlev1.Skill{{Name: "review", Description: "Reviews."}}}, nil
}

// newHost returns a host whose every folder is below root, with a stand-in for opencode.
func newHost(t *testing.T, root string) *Host {
	listener, err := net.Listen("unix", root+"/socket")
	treetest.Check(t, err)
	server := grpc.NewServer()
	heddlev1.RegisterRunnerServiceServer(server, controller{})
	heddlev1.RegisterSkillServiceServer(server, controller{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := link.DialSocket(root + "/socket")
	treetest.Check(t, err)
	t.Cleanup(func() { conn.Close() })

	treetest.Check(t, os.WriteFile(root+"/opencode", []byte(`#!/bin/sh
		echo '{"type":"step_start"}'
		echo '{"type":"text","part":{"text":"VERDICT: pass"}}'
		echo '{"type":"step_finish","part":{"reason":"stop"}}'`), 0o755))
	env := environ.Environment{Variables: []string{"PATH=/usr/bin:/bin", "HOME=" + os.DevNull}}
	tools := inventory.New(inventory.Search{
		Getenv: func(string) string { return "" },
		Tools:  []inventory.Wanted{{Name: "opencode", Program: root + "/opencode"}},
	})
	tools.Refresh(t.Context(), time.Now())

	h := NewHost(root+"/state", env, tools, hclog.NewNullLogger())
	h.Controller = conn
	h.Roster = producers.New("", env.Secrets)
	h.Checkouts = pool.Pool{Dir: root + "/checkouts", Capacity: 1}
	h.Spool, err = spool.Open(h.Dir)
	treetest.Check(t, err)
	t.Cleanup(h.Spool.Close)
	h.Blobs, err = pool.OpenBlobs(h.Dir, h.Dir, nil)
	treetest.Check(t, err)
	t.Cleanup(h.Blobs.Close)
	_, err = h.Recover()
	treetest.Check(t, err)
	return h
}

// listed returns the values of paths, by the names of their fields.
func listed(paths launch.Paths) map[string][]string {
	fields := map[string][]string{}
	for field, value := range reflect.ValueOf(paths).Fields() {
		switch v := value.Interface().(type) {
		case []string:
			if len(v) > 0 {
				fields[field.Name] = v
			}
		case string:
			if v != "" {
				fields[field.Name] = []string{v}
			}
		}
	}
	return fields
}

// toldPaths returns the paths below root that a process can learn of from Heddle.
func toldPaths(root string, paths launch.Paths, c supervise.Command) []string {
	told := strings.Join(slices.Concat(c.Args, c.Env, []string{string(c.Stdin)}), "\n")
	objects := paths.Dir + "/.git/objects"
	alternates, _ := os.ReadFile(objects + "/info/alternates")
	for alternate := range strings.Lines(string(alternates)) {
		if !filepath.IsAbs(alternate) {
			alternate = filepath.Join(objects, alternate)
		}
		told += "\n" + alternate
	}
	return regexp.MustCompile(regexp.QuoteMeta(root)+`[\w./-]*[\w-]`).FindAllString(told, -1)
}

func TestPathsListAllThatAProcessIsGiven(t *testing.T) {
	root, err := os.MkdirTemp("", "") // A test's own folder is too long a path for a socket.
	treetest.Check(t, err)
	t.Cleanup(func() { treetest.Check(t, disk.RemoveAll(root)) })
	root, err = filepath.EvalSymlinks(root)
	treetest.Check(t, err)
	h := newHost(t, root)
	local := &heddlev1.Producer{Name: "local", Model: "small", BaseUrl: "http://127.0.0.1:1/v1", Version: 1}
	h.Roster.Set([]*heddlev1.Producer{local})
	store, err := h.Blobs.Borrow("attempt")
	treetest.Check(t, err)
	emptyTree := manifest.Encode(nil, func(data []byte) digest.Ref {
		ref, err := blob.Put(store.NewBatch(), data)
		treetest.Check(t, err)
		return ref
	})

	slot := h.NewSlot(0)
	defer slot.Close()
	var launches []string
	everListed, execute := map[string]bool{}, slot.execute
	slot.execute = func(ctx context.Context, paths launch.Paths, c supervise.Command) (supervise.Result, error) {
		fields := listed(paths)
		all := slices.Concat(slices.Collect(maps.Values(fields))...)
		for _, told := range toldPaths(root, paths, c) {
			if !slices.ContainsFunc(all, func(path string) bool { return strings.HasPrefix(told+"/", path+"/") }) {
				t.Errorf("%s is told of %s, which is not in %+v", c.Args[0], told, paths)
			}
		}
		if c.Path != "" || c.Dir != "" {
			t.Errorf("the program %q or the folder %q did not come from the paths", c.Path, c.Dir)
		}
		for name := range fields {
			everListed[name] = true
		}
		launches = append(launches, filepath.Base(paths.Program))
		return execute(ctx, paths, c)
	}

	result := h.Run(t.Context(), slot, &heddlev1.Lease{
		Attempt:   "attempt",
		Run:       "run",
		Producer:  local,
		Snapshot:  &heddlev1.Snapshot{TreeSha256: emptyTree.String(), History: new(heddlev1.History)},
		RealPaths: []*heddlev1.RealPath{{Asked: root + "/site", Resolved: root + "/site"}},
		Workspace: &heddlev1.Workspace{
			Mode:  heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT,
			Setup: "git log # " + strings.Repeat("long ", 30_000),
		},
		Task: &heddlev1.TaskSpec{
			Id:     "review",
			Work:   &heddlev1.TaskSpec_Prompt{Prompt: "Review it."},
			Tool:   "opencode",
			Model:  "local",
			Gate:   true,
			Writes: []string{root + "/site"},
			Verify: `test -f "$HEDDLE_DIFF"; test "$PWD" = "$(pwd -P)"`,
		},
	}, func(*heddlev1.Usage) {})
	if result.GetFailure() != nil {
		t.Fatal(result.GetFailure())
	}
	treetest.WantPaths(t, launches, "sh", "opencode", "sh")
	for field := range reflect.TypeFor[launch.Paths]().Fields() {
		if !everListed[field.Name] {
			t.Errorf("no process of the attempt had %s, so nothing checks it", field.Name)
		}
	}
}
