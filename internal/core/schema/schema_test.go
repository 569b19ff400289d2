package schema

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func written(t *testing.T, s *Schema) []byte {
	var out bytes.Buffer
	if err := s.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// validator reads a schema back with a library that knows nothing of Heddle.
func validator(t *testing.T, s *Schema) func(text string) error {
	var read jsonschema.Schema
	if err := json.Unmarshal(written(t, s), &read); err != nil {
		t.Fatal(err)
	}
	resolved := must(read.Resolve(nil))
	return func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		return resolved.Validate(value)
	}
}

func TestTheCommittedCopiesAreCurrent(t *testing.T) {
	for name, s := range map[string]*Schema{"plan": Plan(), "profile": Profile()} {
		if file := "docs/schema/" + name + ".schema.json"; !bytes.Equal(must(os.ReadFile("../../../"+file)), written(t, s)) {
			t.Errorf("run: go run . schema %s > %s", name, file)
		}
	}
}

// vocabularies returns each list of keys in a reader's source: what it declares
// as a vocabulary or as topKeys, and what it passes to knowing.
func vocabularies(dir string) map[string]bool {
	constants := map[string]string{"CanWrite": profile.CanWrite, "CanJudge": profile.CanJudge}
	found := map[string]bool{}
	add := func(list []ast.Expr) {
		var names []string
		for _, element := range list {
			if literal, ok := element.(*ast.BasicLit); ok {
				names = append(names, strings.Trim(literal.Value, `"`))
			} else {
				names = append(names, constants[element.(*ast.Ident).Name])
			}
		}
		found[strings.Join(slices.Sorted(slices.Values(names)), " ")] = true
	}
	for _, file := range must(filepath.Glob(dir + "/*.go")) {
		ast.Inspect(must(parser.ParseFile(token.NewFileSet(), file, nil, 0)), func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.CompositeLit:
				if name, ok := n.Type.(*ast.Ident); ok && name.Name == "vocabulary" {
					add(n.Elts)
				}
			case *ast.ValueSpec:
				if n.Names[0].Name == "topKeys" {
					add(n.Values[0].(*ast.CompositeLit).Elts)
				}
			case *ast.CallExpr:
				if method, ok := n.Fun.(*ast.SelectorExpr); ok && method.Sel.Name == "knowing" && !n.Ellipsis.IsValid() {
					add(n.Args)
				}
			}
			return true
		})
	}
	return found
}

func TestTheKeysAreTheReadersAndEachIsDescribed(t *testing.T) {
	want := vocabularies("../plan")
	maps.Copy(want, vocabularies("../profile"))
	delete(want, "defaults tasks vars") // The file of a task that plans has this part of a plan's keys.
	root, got := Plan(), map[string]bool{}
	var visit func(*Schema)
	visit = func(s *Schema) {
		if s == nil {
			return
		}
		// The defaults have a part of a task's keys.
		if len(s.Properties) > 0 && s != root.Properties["defaults"] {
			got[strings.Join(slices.Sorted(maps.Keys(s.Properties)), " ")] = true
		}
		for key, value := range s.Properties {
			if visit(value); value.Description == "" {
				t.Errorf("%s has no description", key)
			}
		}
		for _, inner := range append([]*Schema{s.Items, s.Others}, s.AnyOf...) {
			visit(inner)
		}
	}
	visit(root)
	for _, name := range []string{"profile", "sandbox", "service"} {
		visit(root.Definitions[name])
	}
	if !maps.Equal(got, want) {
		t.Errorf("the schema has\n%v\nand the readers\n%v", got, want)
	}
}

func TestEveryExampleIsValid(t *testing.T) {
	validPlan, validProfile := validator(t, Plan()), validator(t, Profile())
	examples := map[string]string{}
	for _, file := range append(must(filepath.Glob("../../../examples/*/*.yaml")), "../../user/starter/plain.yaml") {
		examples[string(must(os.ReadFile(file)))] = file
	}
	for _, file := range append(must(filepath.Glob("../../../docs/*/*.md")), "../../../README.md") {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile(file))), -1) {
			examples[block[1]] = file
		}
	}
	var plans, profiles int
	for text, file := range examples {
		var err error
		if strings.Contains("\n"+text, "\ntasks:") {
			plans, err = plans+1, validPlan(text)
		} else if strings.Contains(text, "roles:") {
			profiles, err = profiles+1, validProfile(text)
		}
		if err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
	if plans < 3 || profiles < 1 {
		t.Errorf("found only %d plans and %d profiles", plans, profiles)
	}
}

// agree holds the schema and the real reader to the same verdicts.
func agree(t *testing.T, s *Schema, read func(string) error, good, bad []string) {
	valid := validator(t, s)
	for i, text := range slices.Concat(good, bad) {
		if ours, real := valid(text), read(text); (ours == nil) != (i < len(good)) || (real == nil) != (i < len(good)) {
			t.Errorf("%s\nthe schema: %v\nthe reader: %v", text, ours, real)
		}
	}
}

func TestThePlanSchemaAgreesWithTheReader(t *testing.T) {
	top := func(keys string) string { return keys + "\ntasks: [{id: a, run: ls}]" }
	task := func(keys string) string { return "vars: {n: 3}\ntasks: [{id: z, run: ls}, {id: a, " + keys + "}]" }
	agree(t, Plan(), func(text string) error {
		_, err := plan.Parse("plan.yaml", []byte(text), plan.Options{})
		return err
	}, []string{
		"tasks: [{id: 1.10, run: true}]",
		top("name:\nvars:\ndefaults:\nworkspace:\nbudget:\nprofile:\nrouting:\nmax_parallel:"),
		top("max_parallel: '4'\nbudget: {usd: '2.5', tokens: 2e6}\nrouting: Hybrid"),
		top("$schema: plan.schema.json\nx-common: &c {timeout: 5}\ndefaults: *c\nprofile: {}"),
		top("workspace: src"), top("workspace: {mode: NONE}"), top("workspace: {cache: node_modules}"),
		top("workspace: {history: 50, include: .env}"), top("workspace: {history: Full}"), top("workspace: {history: none}"),
		top("defaults: {timeout: 90, env: []}"),
		top("profile: {name: p, roles: {ops: {tool: kilo}}, colour: red}"), top("profile: {one: {tier: deep}}"),
		task("run: ls, needs: z, writes: [1, src], env: {A: 1, B: , C: true}, prompt: "),
		task("run: ls, timeout: 1h 30m, idle_timeout: '0', queue_timeout: 1.5, allow_failure: 'Yes', max_retries: 2.0"),
		task("run: ls, timeout: '{{vars.n}}m', max_retries: '{{vars.n}}', for_each: one"),
		task("prompt: hi, complexity: TIER_DEEP"), task("prompt: hi, complexity: {points: '3'}"), task("approval: ok?"),
		task("run: ls, sandbox: off, secrets: A, services: {run: ls, port: '80'}"), task("run: ls, sandbox: {}, services: []"),
		task("run: ls, sandbox: {read: /a, write: [~/b], ports: 1, network: none}, services: [{run: ls, port: 2}]"),
		top("workspace: {setup: ls, sandbox: false, secrets: [A]}"),
	}, []string{
		"", "name: p", "tasks: []", "tasks: {a: {run: ls}}", "tasks: [ls]", "tasks: [{run: ls}]", "tasks: [{id: a}]",
		top("jobs: 1"), top("max_parallel: -1"), top("max_parallel: many"), top("routing: cheap"), top("budget: 20"), top("budget: {usd: 0}"),
		top("workspace: {history: 0}"), top("workspace: {history: all}"),
		top("workspace: {mode: copy}"), top("workspace: {dir: x}"), top("defaults: {run: ls}"), top("vars: [a]"), top("profile: {name: p, tier: huge}"),
		task("run: ls, prompt: hi"), task("run: [ls]"), task("run: ls, depends_on: z"), task("run: ls, timeout: 10 minutes"), task("run: ls, gate: maybe"),
		task("run: ls, env: [A=1]"), task("run: ls, needs: {z: 1}"), task("run: ls, for_each: []"), task("prompt: hi, complexity: hard"),
		task("run: ls, sandbox: strict"), task("run: ls, sandbox: {hosts: a}"), task("run: ls, secrets: {A: b}"),
		task("run: ls, services: [ls]"), task("run: ls, services: [{run: ls}]"),
	})
}

func TestTheProfileSchemaAgreesWithTheReader(t *testing.T) {
	agree(t, Profile(), func(text string) error {
		faults := &textfile.Report{}
		profile.Read(yamlfile.Read([]byte(text), faults), "", nil, faults, &textfile.Report{})
		return faults.Err()
	}, []string{
		"name: 7", "name: p\nroles:\nlimits:\nmetadata: {owner: me}\nextra: {a: b}",
		"name: p\nroles: {ops: , x: {pin: , tool: {name: kilo, args: -v}, capabilities: {can_approve_gate: 'no', can_fly: 1}}}",
		"name: p\nlimits: {timeout: '60', max_retries: '1', on_model_failure: Skip}",
		"version: 2\nnightly: {tier: fast, roles: {ops: {tool: kilo}}}",
	}, []string{
		"[]", "tier: fast", "roles: {ops: {}}", "name: p\ntier: huge", "name: p\nroles: [ops]", "name: p\nroles: {ops: kilo}",
		"name: p\nlimits: {on_model_failure: panic}", "nightly: {limits: {timeout: soon}}",
		"name: p\nroles: {ops: {capabilities: [can_approve_gate]}}",
	})
}
