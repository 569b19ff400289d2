package ledger

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// whyWaits is what keeps the first class of a run's tasks from a runner.
func (s *story) whyWaits(run string) string { return s.ledger.Queues(run, []int{0}).waits[0].Reason }

func (s *story) attachWith(name string, hello *heddlev1.Hello) {
	hello.Features = feature.Supported()
	hello.Incarnation = "first"
	hello.MachineId = "machine"
	if err := s.tryAttach(name, hello); err != nil {
		s.tb.Fatal(err)
	}
}

func TestAStrictRunnerTakesNoTaskThatAsksForMore(t *testing.T) {
	s := newStory(t)
	strict := &heddlev1.RunnerSandbox{
		Mode: heddlev1.SandboxMode_SANDBOX_MODE_STRICT, Level: heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL,
	}
	s.attachWith("strict", &heddlev1.Hello{Slots: 2, Sandbox: strict})
	asking := shell("asking")
	asking.Sandbox = &heddlev1.Sandbox{Ports: []uint32{5432}}
	s.submit("r", asking, shell("plain"))
	s.wantLeases("r/plain@strict")
	if why := s.whyWaits("r"); !strings.Contains(why, "strict") || !strings.Contains(why, "sandbox.ports") {
		t.Errorf("the task says %q", why)
	}
	s.attach("lenient", 1)
	s.wantLeases("r/plain@strict", "r/asking@lenient")
}

func TestVerifiesWithOtherServicesOrSandboxAreRepeatedApart(t *testing.T) {
	keys := map[string]string{}
	for name, change := range map[string]func(*heddlev1.TaskSpec){
		"plain":    func(*heddlev1.TaskSpec) {},
		"services": func(task *heddlev1.TaskSpec) { task.Services = []*heddlev1.Service{{Run: "db", Port: 1}} },
		"secrets":  func(task *heddlev1.TaskSpec) { task.Secrets = &heddlev1.SecretList{} },
		"sandbox":  func(task *heddlev1.TaskSpec) { task.Sandbox = &heddlev1.Sandbox{Network: &heddlev1.HostList{}} },
	} {
		task := shell("t")
		task.Verify = "make test"
		change(task)
		key := verifyKey(task).String()
		if keys[key] != "" || exemptionOf(task) != (exemption{}) {
			t.Errorf("%s is the same check as %q, or is left out", name, keys[key])
		}
		keys[key] = name
	}
}

func TestALaptopsRunsShareItsSlots(t *testing.T) {
	s := newStory(t)
	s.laptop = true
	s.restart()
	start := func(run string, slots uint32) {
		s.submit(run, many(4, func(id string) *heddlev1.TaskSpec { return shell(id) })...)
		s.ids++
		_, err := s.ledger.Attach(s.now, StreamID(s.ids), simOwner,
			&heddlev1.Hello{Features: feature.Supported(), Name: "laptop", OnlyRun: run, Slots: slots})
		if err != nil {
			t.Fatal(err)
		}
		s.settle()
	}
	running := func(want string) {
		t.Helper()
		var got string
		for _, lease := range s.leases {
			got += lease.GetRun()
		}
		if got != want {
			t.Fatalf("the runs with leases are %q, want %q", got, want)
		}
	}
	end := func() {
		lease := s.leases[0]
		s.leases = s.leases[1:]
		s.ledger.Leases.Finish(s.now, ownRunnerKey(lease.GetRun()), Report{Result: succeeded(lease)})
		s.settle()
	}
	start("a", 2)
	start("b", 2)
	running("aa")
	if why := s.whyWaits("b"); !strings.Contains(why, "other runs have 2 of this machine's 2") {
		t.Errorf("a task of b says %q", why)
	}
	end()
	running("ab")
	// The largest --slots is the machine's.
	start("c", 3)
	running("abc")
}
