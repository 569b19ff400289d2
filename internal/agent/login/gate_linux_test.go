package login

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/treetest"
)

// The launch that had the turn has sat in a long command, and now both call their model at one moment.
func TestLaunchesTakeTurnsAtATokenThatHasBecomeDue(t *testing.T) {
	host := hostFile(t, generation(0, soonBefore-time.Minute))
	now := time.Now()
	var copies [2]*loginCopy
	for i := range copies {
		root, err := os.OpenRoot(t.TempDir())
		treetest.Check(t, err)
		treetest.Check(t, writeInside(root, filepath.Base(host.Path), host.read()))
		copies[i] = newLoginCopy(host, root, host.read())
		defer copies[i].close()
		copies[i].sync(now, false)
	}
	now = now.Add(soonBefore)
	step := func() {
		for _, c := range copies {
			c.sync(now, false)
		}
		time.Sleep(time.Millisecond)
	}
	step()

	type reading struct{ path, token string }
	read := make(chan reading, len(copies))
	for _, c := range copies {
		go func() {
			path := filepath.Join(c.root.Name(), c.name)
			text, _ := os.ReadFile(path)
			read <- reading{path, grant{format: format, path: []string{"used"}}.in(parse(text)).refresh()}
		}()
	}
	await := func() reading {
		for len(read) == 0 {
			step()
		}
		return <-read
	}
	first := await()
	for range 20 { // The refresh takes a while.
		step()
	}
	treetest.Check(t, os.WriteFile(first.path, []byte(generation(1, 8*time.Hour)), 0o600))
	if second := await(); first.token != "r0" || second.token != "r1" || used(host).refresh() != "r1" {
		t.Errorf("the launches read %s and %s, and the host has %s", first.token, second.token, host.read())
	}
}
