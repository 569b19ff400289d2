//go:build tools

package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const examples = "../../../../examples"

// inShop returns a laptop with Go, whose project is the sample one with a plan from the examples.
func inShop(t *testing.T, plan string, server *model.Server, tools ...string) *rig.Host {
	t.Parallel()
	h := laptop(t, rig.New(t), server)
	for _, tool := range tools {
		equip(t, h, tool, server, "claude-sonnet-4-5", "claude-haiku-4-5", "gpt-5")
	}
	// A build cache of its own would have to compile the standard library first.
	settings, err := exec.Command("go", "env", "GOROOT", "GOCACHE").Output()
	rig.Check(t, err)
	root, cache, _ := strings.Cut(strings.TrimSpace(string(settings)), "\n")
	h.Install(filepath.Join(root, "bin", "go"), filepath.Join(root, "bin", "gofmt"))
	h.Env = append(h.Env, "GOCACHE="+cache, "GOPROXY=off", "CGO_ENABLED=0")
	rig.Check(t, os.CopyFS(h.Project, os.DirFS(examples+"/shop")))
	h.Write(plan, rig.ReadFile(t, examples+"/plans/"+plan))
	h.Git("init", "-q")
	h.Git("add", "-A")
	h.Git("commit", "-qm", "The shop")
	return h
}

func TestExampleFeatureIsReworkedUntilItsReviewPasses(t *testing.T) {
	var reviews atomic.Int32
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		switch {
		case strings.Contains(r.Prompt, "Review the change that adds") && reviews.Add(1) == 1:
			return model.Say("The guide lacks its sum.\nREWORK: guide\nVERDICT: fail")
		case strings.Contains(r.Prompt, "Review the change that adds"):
			return model.Say("VERDICT: pass")
		case strings.Contains(r.Prompt, "Add coupons to package cart"):
			return model.Steps(model.Write("cart/coupon.go", "package cart\n\ntype Coupon struct{}\n"), model.Say("Done."))(ctx, r)
		}
		return model.Steps(model.Write("docs/coupons.md", fmt.Sprint("With a sum: ", strings.Contains(r.Prompt, "lacks its sum"))), model.Say("Done."))(ctx, r.Anew())
	})
	h := inShop(t, "feature.yaml", server)
	h.Heddle("producer", "add", "local", "--model", "qwen3", "--base-url", server.URL+"/v1")
	h.Heddle("run", "feature.yaml", "--branch", "coupons")
	rig.Mentions(t, "the branch", h.Git("diff", "HEAD", "coupons"), "+type Coupon", "+With a sum: true")
}

func TestExampleMigrationReachesEveryPackage(t *testing.T) {
	h := inShop(t, "migration.yaml", model.Start(t, model.Steps(model.Say("UNCHANGED: there is none."))), "opencode")
	h.Heddle("run", "migration.yaml", "--apply")
	rig.Mentions(t, "the change", h.Git("diff"), "range count", "max(", "slices.Contains")
}

func TestExampleNightlyUsesBothTools(t *testing.T) {
	asked := regexp.MustCompile(`Write table tests for package (\w+)`)
	server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
		if name := asked.FindStringSubmatch(r.Prompt); name != nil {
			return model.Steps(model.Shell(fmt.Sprintf("echo package %s > %[1]s/%[1]s_test.go", name[1])), model.Say("Done."))(ctx, r)
		}
		return model.Say("I am " + r.Model + "\nVERDICT: pass")
	})
	h := inShop(t, "nightly.yaml", server, "opencode", "kilo")
	h.Heddle("run", "nightly.yaml", "--timeout", "6h", "--branch", "nightly")
	rig.Mentions(t, "the branch", h.Git("diff", "--name-only", "HEAD", "nightly"), "price/price_test.go", "stock/stock_test.go")
	rig.Mentions(t, "the review", h.Heddle("answer", "last", "review"), "gpt-5")
	rig.Mentions(t, "the summary", h.Heddle("answer", "last", "summary"), "haiku")
}

func TestExampleCIPackagesOnlyWhatPasses(t *testing.T) {
	h := inShop(t, "ci.yaml", model.Start(t, model.Steps()))
	h.Heddle("run", "ci.yaml", "--var", "version=1.2")
	h.Heddle("artifacts", "last", "-o", "dist")
	rig.Mentions(t, "the archive", h.Read("dist/package/shop-1.2.tar"), "package cart")

	h.Write("price/untidy.go", "package   price\n")
	run := h.Start("run", "ci.yaml", "--json").Outcome(1)
	if state := rig.Task(t, run, "package").GetState(); state != heddlev1.TaskState_TASK_STATE_BLOCKED {
		t.Errorf("with an untidy file, package is %v", state)
	}
	rig.Mentions(t, "the log", h.Heddle("logs", "last", "format"), "price/untidy.go")
}
