package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var commands = map[string]func(*testscript.TestScript, bool, []string){
	"controller":  positive(startController),
	"runner":      positive(startRunner),
	"token":       positive(createToken),
	"login":       positive(login),
	"start":       positive(startClient),
	"signal":      positive(signal),
	"ended":       positive(ended),
	"exits":       positive(exits),
	"until":       positive(until),
	"await":       positive(await),
	"save":        positive(save),
	"json":        positive(jsonField),
	"endpoint":    positive(startEndpoint),
	"skill-model": positive(startSkillModel),
	"skill-race":  positive(raceSkillWrite),
	"shell":       positive(shell),
	"task":        positive(runTask),
	"survey":      positive(survey),
	"changed":     positive(changed),
	"hold-git":    positive(holdGit),
	"parent":      positive(parent),
	"gone":        gone,
	"vanishes":    positive(vanishes),
}

func positive(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		command(ts, args)
	}
}

var loopback = regexp.MustCompile(`listening.*127\.0\.0\.1:\d+`)

// controller [FLAG...] starts the controller, again on the address it had before.
func startController(ts *testscript.TestScript, flags []string) {
	c := clusterOf(ts)
	if c.address == "" {
		c.address = port.Loopback()
	}
	p := c.start(ts, "controller", c.home("controller"), append([]string{"controller", "--listen", c.address}, flags...)...)
	if !eventually(func() bool { return p.exited() || loopback.MatchString(p.output()) }) || p.exited() {
		ts.Fatalf("the controller did not start: %s", p.output())
	}
}

// runner NAME [FLAG...] starts a runner, joins it the first time, and waits until it is online.
func startRunner(ts *testscript.TestScript, args []string) {
	c, name := clusterOf(ts), args[0]
	flags := append([]string{"runner", "--name", name, "--env", "WORK", "--slots", "4"}, args[1:]...)
	if c.processes[name] == nil {
		flags = append(flags, "--join", c.admin(ts, "token", "create", "--kind", "runner"))
	}
	p := c.start(ts, name, c.home(name), flags...)
	online := func() bool {
		var fleet heddlev1.ListRunnersResponse
		ts.Check(protojson.Unmarshal([]byte(c.admin(ts, "runners", "--json")), &fleet))
		return slices.ContainsFunc(fleet.GetRunners(), func(r *heddlev1.Runner) bool { return r.GetName() == name && r.GetOnline() })
	}
	if !eventually(func() bool { return p.exited() || online() }) || p.exited() {
		ts.Fatalf("runner %s did not come online: %s", name, p.output())
	}
}

// token FLAG... sets $TOKEN.
func createToken(ts *testscript.TestScript, flags []string) {
	ts.Setenv("TOKEN", clusterOf(ts).admin(ts, append([]string{"token", "create"}, flags...)...))
}

// login KIND logs the script's user in.
func login(ts *testscript.TestScript, args []string) {
	createToken(ts, []string{"--kind", args[0]})
	ts.Check(ts.Exec("heddle", "login", ts.Getenv("TOKEN")))
}

// start NAME ARG... runs heddle in the background, in the script's HEDDLE_HOME.
func startClient(ts *testscript.TestScript, args []string) {
	clusterOf(ts).start(ts, args[0], ts.Getenv("HEDDLE_HOME"), args[1:]...)
}

// signal SIGNAL TARGET signals a started process, "laptop" (its controller), or
// the processes in a file. After KILL it waits for their end.
func signal(ts *testscript.TestScript, args []string) {
	c, sig := clusterOf(ts), unix.SignalNum("SIG"+args[0])
	if p := c.processes[args[1]]; p != nil {
		ts.Check(p.cmd.Process.Signal(sig))
		if sig == syscall.SIGKILL {
			<-p.done
		}
		return
	}
	var pids []int
	if pid, found := c.laptopController(); found && args[1] == "laptop" {
		pids = []int{pid}
	} else {
		pids = livePidsIn(ts, args[1])
	}
	for _, pid := range pids {
		ts.Check(syscall.Kill(pid, sig))
	}
	if sig == syscall.SIGKILL && !eventually(func() bool { return !slices.ContainsFunc(pids, alive) }) {
		ts.Fatalf("%v outlived KILL", pids)
	}
}

// ended NAME STATUS waits for a started process, and prints its output.
func ended(ts *testscript.TestScript, args []string) {
	p := clusterOf(ts).processes[args[0]]
	if !eventually(p.exited) {
		ts.Fatalf("%s is still running: %s", args[0], p.output())
	}
	fmt.Fprint(ts.Stdout(), p.output())
	if got := strconv.Itoa(p.cmd.ProcessState.ExitCode()); got != args[1] {
		ts.Fatalf("%s ended with status %s, want %s", args[0], got, args[1])
	}
}

// exits STATUS PROGRAM [ARG...] is exec for a program that must end with that status.
func exits(ts *testscript.TestScript, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// until PATTERN ARG... repeats a heddle command until its stdout matches.
func until(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	var out []byte
	matched := eventually(func() bool {
		// The command may fail for as long as it does not match.
		out, _ = clusterOf(ts).command(ts, ts.Getenv("HEDDLE_HOME"), args[1:]...).Output()
		return pattern.Match(out)
	})
	fmt.Fprintf(ts.Stdout(), "%s", out)
	if !matched {
		ts.Fatalf("the output never matched")
	}
}

// await FILE [PATTERN] waits until a file exists, and matches if a pattern is given.
func await(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + strings.Join(args[1:], ""))
	if !eventually(func() bool {
		text, err := os.ReadFile(ts.MkAbs(args[0]))
		return err == nil && pattern.Match(text)
	}) {
		ts.Fatalf("it never came")
	}
}

// save NAME sets a variable to the last stdout.
func save(ts *testscript.TestScript, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// json FILE PATH PATTERN matches the whole of one value. A step of the path is
// a key, an index, the id or name of an element, or "length".
func jsonField(ts *testscript.TestScript, args []string) {
	value := json.RawMessage(ts.ReadFile(args[0]))
	for step := range strings.SplitSeq(args[1], "/") {
		value = descend(ts, value, step)
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // Anything but a string is matched as it is written.
	if !regexp.MustCompile("(?s)^(?:" + args[2] + ")$").MatchString(text) {
		ts.Fatalf("%s is %s", args[1], value)
	}
}

func descend(ts *testscript.TestScript, value json.RawMessage, step string) json.RawMessage {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) == nil && object[step] != nil {
		return object[step]
	}
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil && step == "length" {
		return json.RawMessage(strconv.Itoa(len(list)))
	}
	for i, element := range list {
		var named struct{ ID, Name string }
		if step == strconv.Itoa(i) || json.Unmarshal(element, &named) == nil && (named.ID == step || named.Name == step) {
			return element
		}
	}
	ts.Fatalf("there is no %q in %s", step, value)
	return nil
}

// gone FILE asserts that the processes in a file are gone now; negated, that all live.
func gone(ts *testscript.TestScript, negated bool, args []string) {
	pids, all := pidsIn(ts, args[0])
	if negated && !all {
		ts.Fatalf("only %v are left", pids)
	}
	for _, pid := range pids {
		if alive(pid) != negated {
			ts.Fatalf("process %d is alive: %v", pid, !negated)
		}
	}
}

// vanishes FILE waits until the processes in a file are gone.
func vanishes(ts *testscript.TestScript, args []string) {
	pids, _ := pidsIn(ts, args[0])
	if !eventually(func() bool { return !slices.ContainsFunc(pids, alive) }) {
		ts.Fatalf("some of %v are still alive", pids)
	}
}
