//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const swarmSize, swarmTasks = 1000, 100_000

// joinSimulated connects a runner with a certificate and a connection of its own.
func joinSimulated(ctx context.Context, b *testing.B, f *fleet, token, name string) heddlev1.RunnerService_AttachClient {
	identity, err := link.Join(ctx, link.JoinRequest{Token: token, Name: name, Runner: true, File: f.Path("identities/" + name)})
	rig.Check(b, err)
	conn, err := identity.Dial()
	rig.Check(b, err)
	b.Cleanup(func() { conn.Close() })
	stream, err := heddlev1.NewRunnerServiceClient(conn).Attach(ctx)
	rig.Check(b, err)
	rig.Check(b, stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: &heddlev1.Hello{
		Features: feature.Supported(),
		Protocol: link.Protocol, Incarnation: name, MachineId: name, Slots: 8,
	}}}))
	return stream
}

// simulate has every lease succeed at once, with no output and no change.
func simulate(stream heddlev1.RunnerService_AttachClient) {
	var outputs []*heddlev1.Output
	for _, kind := range []heddlev1.OutputKind{heddlev1.OutputKind_OUTPUT_KIND_STDOUT, heddlev1.OutputKind_OUTPUT_KIND_STDERR, heddlev1.OutputKind_OUTPUT_KIND_CHANGESET} {
		outputs = append(outputs, &heddlev1.Output{Receipt: &heddlev1.ArtifactReceipt{Kind: kind, Sha256: digest.Of(nil).String()}})
	}
	for {
		message, err := stream.Recv()
		if err != nil {
			return
		}
		// The next Recv reports a failure to send.
		if message.GetHeartbeat() != nil {
			_ = stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Heartbeat{Heartbeat: &heddlev1.Heartbeat{}}})
		}
		for _, lease := range message.GetLeases().GetLeases() {
			_ = stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Result{Result: &heddlev1.AttemptResult{
				Attempt: lease.GetAttempt(), Run: lease.GetRun(), Task: lease.GetTask().GetId(), Outputs: outputs,
				Termination: heddlev1.Termination_TERMINATION_EXITED, ExitCode: new(int32(0)), Cleanup: heddlev1.Cleanup_CLEANUP_CONFIRMED,
			}}})
		}
	}
}

func BenchmarkThousandRunners(b *testing.B) {
	f := withoutRunner(b)
	f.user.Heddle("login", f.controller.Token("user"))
	ctx, stop := context.WithCancel(b.Context())
	var swarm sync.WaitGroup
	defer swarm.Wait()
	defer stop()
	token := f.controller.Token("runner", "--uses", fmt.Sprint(swarmSize))
	for i := range swarmSize {
		stream := joinSimulated(ctx, b, f, token, fmt.Sprint("r", i))
		swarm.Go(func() {
			if simulate(stream); ctx.Err() == nil {
				b.Errorf("runner %d lost its stream, so the figures are those of a smaller fleet", i)
			}
		})
	}
	plan := planOf("snapshot", swarmTasks, "true", func(i, _ int) string { return fmt.Sprint("writes: out/", i) })
	rig.WriteFile(b, f.Path("plan.yaml"), plan)
	var rates, peaks []float64
	for b.Loop() {
		id := strings.TrimSpace(f.user.Heddle("run", f.Path("plan.yaml"), "--workspace", ".", "--detach"))
		f.user.Heddle("wait", id)
		run := f.user.Runs()[0]
		rates = append(rates, swarmTasks/run.GetFinishedAt().AsTime().Sub(run.GetSubmittedAt().AsTime()).Seconds())
		peaks = append(peaks, megabytes(b, f.controller.Process, "VmHWM"))
	}
	atLeast("100,000 tasks on 1,000 simulated runners", median(rates), 20_000, "a second")
	// A later round adds the pages of the earlier runs in the mapped database.
	atMost("The controller's peak in the first of them", peaks[0], 400, "MB")
	atMost("What it has allocated after the last", megabytes(b, f.controller.Process, "RssAnon"), 400, "MB")
}
