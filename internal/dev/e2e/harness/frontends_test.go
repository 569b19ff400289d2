package harness

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// answer is what a front end says of a plan.
type answer struct {
	Run      string
	Warnings []string
}

// frontEnd checks, submits and retries the plan in a file.
type frontEnd struct {
	check, submit func(file string) answer
	retry         func(run string) answer
	faults        func(file string) string
}

func commandLine(t *testing.T, h *rig.Host) frontEnd {
	run := func(args ...string) (said answer) {
		p := h.Start(append(args, "--json")...)
		p.Expect(0)
		if args[0] != "check" {
			started := &heddlev1.Run{}
			rig.Check(t, protojson.Unmarshal([]byte(p.Output()), started))
			said.Run = started.GetId()
		}
		for line := range strings.Lines(p.Log()) {
			if warning, found := strings.CutPrefix(line, "warning: "); found {
				said.Warnings = append(said.Warnings, strings.TrimSpace(warning))
			}
		}
		return said
	}
	return frontEnd{
		check:  func(file string) answer { return run("check", file) },
		submit: func(file string) answer { return run("run", "--detach", file) },
		retry:  func(id string) answer { return run("retry", "--detach", id) },
		faults: func(file string) string {
			p := h.Start("run", file)
			p.Expect(2)
			return strings.TrimSuffix(p.Log(), "\nheddle: nothing was started\n")
		},
	}
}

func mcpServer(t *testing.T, h *rig.Host) frontEnd {
	a := connect(t, h)
	call := func(tool string, args arguments) (said answer) {
		rig.Check(t, json.Unmarshal([]byte(a.call(tool, args)), &said))
		return said
	}
	return frontEnd{
		check:  func(file string) answer { return call("check_plan", arguments{"path": file}) },
		submit: func(file string) answer { return call("submit_run", arguments{"path": file}) },
		retry:  func(id string) answer { return call("retry_run", arguments{"run": id}) },
		faults: func(file string) string {
			text, _ := a.try("submit_run", arguments{"path": file})
			return text
		},
	}
}

func goClient(t *testing.T, h *rig.Host) frontEnd {
	heddle, err := client.Open(t.Context(), client.Options{Home: h.State})
	rig.Check(t, err)
	t.Cleanup(func() { heddle.Close() })
	said := func(submitted client.Submitted, err error) answer {
		rig.Check(t, err)
		return answer{Run: submitted.Run.GetId(), Warnings: submitted.Warnings}
	}
	return frontEnd{
		check: func(file string) answer {
			forecast, err := heddle.Check(t.Context(), client.Submission{File: file})
			rig.Check(t, err)
			return answer{Warnings: forecast.Warnings}
		},
		submit: func(file string) answer { return said(heddle.Submit(t.Context(), client.Submission{File: file})) },
		retry:  func(id string) answer { return said(heddle.Retry(t.Context(), id, client.Submission{})) },
		faults: func(file string) string {
			_, err := heddle.Submit(t.Context(), client.Submission{File: file})
			broken, ok := errors.AsType[*client.PlanError](err)
			if !ok {
				t.Fatalf("a broken plan gave %v", err)
			}
			return broken.Error()
		},
	}
}

func TestEveryFrontEndMakesTheSameOfAPlan(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("controller")
	h.StartController("127.0.0.1:0")
	h.Write("broken.yaml", "workspace: .\ntasks:\n  - {id: a}\n  - {id: b, run: ls, needs: c}\n")
	h.Write("plan.yaml", `workspace: .
tasks:
  - {id: all, role: worker, prompt: Do the same as above.}
  - {id: docs, role: worker, prompt: Write docs/api.md., writes: docs}
  - {id: test, needs: [all, docs], run: ls}
`)
	file := filepath.Join(h.Project, "plan.yaml")

	type result struct {
		Checked, Submitted, Retried []string
		Plan, RetriedPlan, Snapshot string
		Faults                      string
	}
	resultOf := func(f frontEnd) result {
		first := f.submit(file)
		h.Heddle("cancel", first.Run)
		second := f.retry(first.Run)
		h.Heddle("cancel", second.Run) // The next front end would be warned of it.
		run := h.Status(first.Run)
		return result{
			Checked:     f.check(file).Warnings,
			Submitted:   first.Warnings,
			Retried:     second.Warnings,
			Plan:        run.GetPlanSha256(),
			RetriedPlan: h.Status(second.Run).GetPlanSha256(),
			Snapshot:    run.GetSnapshot().GetTreeSha256(),
			Faults:      f.faults(filepath.Join(h.Project, "broken.yaml")),
		}
	}

	want := resultOf(commandLine(t, h))
	for _, warnings := range [][]string{want.Checked, want.Submitted, want.Retried} {
		rig.Mentions(t, "the warnings", strings.Join(warnings, "\n"), "task all leans on", "give narrower `writes` to all")
	}
	rig.Mentions(t, "the faults", want.Faults, "broken.yaml:3:", "broken.yaml:4:")
	if want.Plan != want.RetriedPlan || !slices.Equal(want.Submitted, want.Retried) {
		t.Errorf("the retry differs from its run: %+v", want)
	}
	for name, f := range map[string]frontEnd{"MCP": mcpServer(t, h), "the Go client": goClient(t, h)} {
		if got := resultOf(f); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave\n%+v\nand the command line\n%+v", name, got, want)
		}
	}
}
