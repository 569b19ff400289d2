package guides

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestTheGuideToAFirstTask(t *testing.T) { newReader(t, "first-task", "shop").follow() }

func TestTheGuideToATeam(t *testing.T) {
	r := newReader(t, "team", "shop")
	r.events = map[string]func(){
		"the approval waits": func() {
			ada := r.host("ada")
			r.Await("the approval", func() bool { return strings.Contains(ada.Heddle("status", "last"), "heddle approve") })
			r.run = ada.Runs()[0].GetId()
		},
	}
	r.follow()
}

func TestEveryGuideIsFollowed(t *testing.T) {
	var tests string
	files, _ := filepath.Glob("*_test.go")
	for _, file := range files {
		tests += rig.ReadFile(t, file)
	}
	pages, err := os.ReadDir(top + "docs/guides")
	rig.Check(t, err)
	for _, page := range pages {
		if !strings.Contains(tests, `newReader(t, "`+strings.TrimSuffix(page.Name(), ".md")+`"`) {
			t.Errorf("no test follows docs/guides/%s", page.Name())
		}
	}
}
