package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// This file lets a transcript and its tasks, which are in a sandbox, tell each other things.

// fillIn replaces two words in the files of a transcript, since a plan's `sandbox` takes no variables
// from the environment. @WORK@ is its folder, and @NOTES@ the port on which it takes notes.
func fillIn(env *testscript.Env) error {
	notes, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	env.Defer(func() { notes.Close() })
	go takeNotes(notes, env.WorkDir)
	words := strings.NewReplacer("@WORK@", env.WorkDir, "@NOTES@", strconv.Itoa(notes.Addr().(*net.TCPAddr).Port))
	return filepath.WalkDir(env.WorkDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if filled := words.Replace(string(text)); err == nil && filled != string(text) {
			return os.WriteFile(path, []byte(filled), 0o644)
		}
		return err
	})
}

// takeNotes reads "FILE TEXT" from each connection, and adds the text to that file of dir. It is for
// the tasks that must not have `sandbox.write`, which would exempt them from the final check.
func takeNotes(listener net.Listener, dir string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		line, _ := bufio.NewReader(conn).ReadString('\n')
		name, text, _ := strings.Cut(line, " ")
		if file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
			fmt.Fprint(file, text)
			file.Close()
		}
		conn.Close()
	}
}

// identify is a program that prints, for each process id, a name that holds outside a sandbox too:
// the id, its namespace, and when the process began.
const identify = `#!/bin/sh
for pid; do
	if [ -d /proc/self/ns ]; then pid="$pid,$(readlink /proc/self/ns/pid),$(cut -d' ' -f22 /proc/$pid/stat)"; fi
	echo "$pid"
done
`

var (
	innermostID = regexp.MustCompile(`(?m)^NSpid:.*\s(\d+)$`)
	parentID    = regexp.MustCompile(`(?m)^PPid:\s(\d+)$`)
)

// processNamed returns the id here of a process that identify has named, unless it is gone.
func processNamed(name string) (pid int, found bool) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		// What cannot be read is another user's, or has ended.
		space, _ := os.Readlink(dir + "/ns/pid")
		if !strings.Contains(name, ","+space+",") {
			continue
		}
		status, _ := os.ReadFile(dir + "/status")
		stat, _ := os.ReadFile(dir + "/stat")
		id := innermostID.FindSubmatch(status)
		afterName := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if id != nil && len(afterName) > 19 && name == fmt.Sprintf("%s,%s,%s", id[1], space, afterName[19]) {
			pid, err := strconv.Atoi(filepath.Base(dir))
			return pid, err == nil
		}
	}
	return 0, false
}

// pidsIn returns the processes in a file, which has their ids or what identify has printed. It
// leaves out those of the second kind that are gone.
func pidsIn(ts *testscript.TestScript, file string) (pids []int, all bool) {
	words := strings.Fields(ts.ReadFile(file))
	if len(words) == 0 {
		ts.Fatalf("%s names no process", file)
	}
	for _, word := range words {
		if !strings.Contains(word, ",") {
			pid, err := strconv.Atoi(word)
			ts.Check(err)
			pids = append(pids, pid)
		} else if pid, found := processNamed(word); found {
			pids = append(pids, pid)
		}
	}
	return pids, len(pids) == len(words)
}

// livePidsIn is pidsIn for processes that must all be there.
func livePidsIn(ts *testscript.TestScript, file string) []int {
	pids, all := pidsIn(ts, file)
	if !all {
		ts.Fatalf("a process in %s is gone", file)
	}
	return pids
}

// parent FROM TO writes the id of the parent of the last process in one file to another.
func parent(ts *testscript.TestScript, args []string) {
	pids := livePidsIn(ts, args[0])
	status := ts.ReadFile(fmt.Sprintf("/proc/%d/status", pids[len(pids)-1]))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(parentID.FindStringSubmatch(status)[1]), 0o644))
}
