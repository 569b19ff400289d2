package proof

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file makes random plans for one small project.

var project = map[string]string{
	".gitignore": "deps\nobjects\nbuilt\nlib\n",
	"lock":       "0\n",
	"conf":       "plain\n",
	"log":        "",
	// The project's own test. Its deps match its lock, what a package needs is
	// there, and no two packages define one name.
	"check": `
		cmp lock deps/version
		test ! -e objects/half
		for needed in $(cat */needs 2>/dev/null); do test -e "$needed"; done
		test -z "$(cat */names 2>/dev/null | sort | uniq -d)"`,
}

// install is setup as a person runs it.
const install = "mkdir -p deps; test -e deps/version || cp lock deps/version"

// agent is a tool that does what its task's variable says.
const agent = "#!/bin/sh\ncat >/dev/null\nsh -ec \"$DO\" && echo Done.\n"

type task struct {
	ID         string            `json:"id"`
	Needs      []string          `json:"needs,omitempty"`
	Run        string            `json:"run,omitempty"`
	Tool       string            `json:"tool,omitempty"`
	Prompt     string            `json:"prompt,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Writes     []string          `json:"writes,omitempty"`
	Verify     string            `json:"verify,omitempty"`
	Gate       bool              `json:"gate,omitempty"`
	Rework     int               `json:"rework,omitempty"`
	Sandbox    map[string]string `json:"sandbox,omitempty"`
	MaxRetries int               `json:"max_retries"`

	// work is what it does to the project when nothing goes wrong.
	work string
}

type plan struct {
	Workspace map[string]any `json:"workspace"`
	Tasks     []*task        `json:"tasks"`

	// unsound says that the tasks break the project, and broken that one fails until it is mended.
	unsound, broken bool
}

func (p *plan) String() string {
	text, _ := json.MarshalIndent(p, "", " ") // It has only strings, numbers and lists.
	return string(text)
}

func (p *plan) task(id string) *task {
	return p.Tasks[slices.IndexFunc(p.Tasks, func(t *task) bool { return t.ID == id })]
}

// follows reports whether t needs another task, directly or not.
func (p *plan) follows(t *task, other string) bool {
	return slices.ContainsFunc(t.Needs, func(id string) bool { return id == other || p.follows(p.task(id), other) })
}

// lastChecks returns the checks that no writing task follows.
func (p *plan) lastChecks() (scripts []string) {
	for _, t := range p.Tasks {
		if slices.ContainsFunc(p.Tasks, func(w *task) bool { return len(w.Writes) > 0 && p.follows(w, t.ID) }) {
			continue
		}
		if t.Gate {
			scripts = append(scripts, t.Run)
		} else if t.Verify != "" {
			scripts = append(scripts, t.Verify)
		}
	}
	return scripts
}

type generator struct {
	*rand.Rand
	*plan
	drafts []string
	// site is the folder in $SITE.
	site string
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func randomPlan(random *rand.Rand, site string) *plan {
	g := &generator{Rand: random, plan: &plan{}, site: site}
	g.addWorkspace()
	for i := range 2 + g.IntN(4) {
		g.addWriter(fmt.Sprint("w", i))
		if g.oneIn(3) {
			g.addGate(fmt.Sprint("g", i))
		}
	}
	if len(g.drafts) > 0 || g.oneIn(2) {
		g.addGate("last")
	}
	return g.plan
}

func (g *generator) addWorkspace() {
	setup := install
	if g.oneIn(3) {
		setup += "; echo by setup >>conf"
	}
	if g.oneIn(3) {
		setup += "; mkdir -p built; cp log built"
	}
	g.Workspace = map[string]any{"setup": setup}
	if !g.oneIn(4) {
		g.Workspace["cache"] = []string{"deps", "objects"}
	}
	if g.oneIn(2) {
		g.Workspace["setup_inputs"] = "lock"
	}
}

func (g *generator) someNeeds() (needs []string) {
	for _, earlier := range g.Tasks {
		if g.oneIn(3) {
			needs = append(needs, earlier.ID)
		}
	}
	return needs
}

func (g *generator) addWriter(id string) {
	t := &task{ID: id, Needs: g.someNeeds(), Writes: []string{id}, MaxRetries: 1}
	// It reads only what is sure to come before it, so that the order of the rest cannot matter.
	steps := []string{fmt.Sprintf("mkdir -p %[1]s objects; touch objects/%[1]s; echo %[1]s >%[1]s/made", id)}
	for _, need := range t.Needs {
		if !g.task(need).Gate {
			steps = append(steps, fmt.Sprintf("cat %s/made >>%s/made", need, id))
		}
	}
	isAgent := g.oneIn(3)
	if isAgent {
		// Its first try is a draft, which a gate sends back.
		steps = append(steps, fmt.Sprintf("if [ $HEDDLE_ATTEMPT = 1 ]; then echo draft; else echo final; fi >%s/text", id))
		g.drafts = append(g.drafts, id)
	} else {
		steps = append(steps, g.sharedEdits(t)...)
	}
	steps = append(steps, g.hazards(id)...)
	t.work = strings.Join(steps, "\n")

	// What only makes sense in a checkout, and must have no effect.
	if g.oneIn(4) {
		steps = append(steps, "echo patched >deps/version")
	}
	switch fail := "touch objects/half; false | cat; rm objects/half"; {
	case g.oneIn(6) && !isAgent:
		steps = append(steps, "if [ $HEDDLE_ATTEMPT = 1 ]; then "+fail+"; fi")
	case g.oneIn(9) && !isAgent:
		steps = append(steps, "if [ ! -e $SITE/mended ]; then "+fail+"; fi")
		t.MaxRetries, g.broken = 0, true
		t.Sandbox = map[string]string{"read": g.site}
	}
	if t.Run = strings.Join(steps, "\n"); isAgent {
		t.Run, t.Tool, t.Prompt, t.Env = "", "agent", "Do it.", map[string]string{"DO": t.Run}
	}
	// With max_retries: 0 a check is not repeated.
	if t.MaxRetries > 0 && !g.oneIn(3) {
		t.Verify = "sh -e check"
	}
	g.Tasks = append(g.Tasks, t)
}

// sharedEdits take effect each time that they run, and make tasks take turns.
func (g *generator) sharedEdits(t *task) (steps []string) {
	for _, edit := range []struct{ file, script string }{
		{"log", "echo " + t.ID + " >>log"},
		{"conf", "echo " + t.ID + " >>conf"},
		{"lock", "cat deps/version >>" + t.ID + "/made; echo $(($(cat lock) + 1)) >lock"},
	} {
		if g.oneIn(3) {
			t.Writes, steps = append(t.Writes, edit.file), append(steps, edit.script)
		}
	}
	return steps
}

// hazards break the project in ways that a task's own checkout hides.
func (g *generator) hazards(id string) []string {
	var script string
	switch g.IntN(16) {
	case 0:
		script = "mkdir -p ID/lib; touch ID/lib/util; echo ID/lib/util >ID/needs"
	case 1:
		script = "touch deps/extra; echo deps/extra >ID/needs"
	case 2, 3, 4:
		script = "echo helper >ID/names"
	default:
		return nil
	}
	g.unsound = true
	return []string{strings.ReplaceAll(script, "ID", id)}
}

// addGate adds one that judges the drafts so far, and perhaps other tasks.
func (g *generator) addGate(id string) {
	t := &task{ID: id, Needs: g.someNeeds(), Gate: true, Run: "sh -e check | cat", MaxRetries: 1}
	for _, draft := range g.drafts {
		if !slices.Contains(t.Needs, draft) {
			t.Needs = append(t.Needs, draft)
		}
		t.Run, t.Rework = t.Run+"\n! grep draft "+draft+"/text", 2
	}
	t.Run += "\necho checked"
	g.drafts = nil
	g.Tasks = append(g.Tasks, t)
}
