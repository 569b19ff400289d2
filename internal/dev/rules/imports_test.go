package rules

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/heddle-run/heddle/"

// importGraph maps each package, without the module's prefix, to its direct imports.
func importGraph(t *testing.T) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	graph := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		fields := strings.Fields(line)
		graph[fields[0]] = fields[1:]
	}
	return graph
}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

// pathTo returns a chain of imports from pkg into a forbidden tree. It follows
// our own code only, and stops at the generated contract, which holds the
// states and the gRPC stubs in one package.
func pathTo(graph map[string][]string, pkg string, forbidden []string, seen map[string]bool) []string {
	// These two only parse text.
	if within(pkg, forbidden...) && !within(pkg, "net/netip", "net/url") {
		return []string{pkg}
	}
	if seen[pkg] || !strings.HasPrefix(pkg, "./") || within(pkg, "./proto") {
		return nil
	}
	seen[pkg] = true
	for _, imported := range graph[pkg] {
		if rest := pathTo(graph, imported, forbidden, seen); rest != nil {
			return append([]string{pkg}, rest...)
		}
	}
	return nil
}

// layers ranks every tree of the project. Code imports only from its own layer or a lower one.
var layers = [][]string{
	{"./proto"},
	{"./internal/base", "./internal/text"},
	{"./internal/core", "./internal/wire"},
	{"./internal/files", "./internal/agent", "./internal/forge"},
	{"./controlplane", "./runner"},
	{"./internal/user"},
	{"./client", "./internal/ui"},
	{"./examples"},
	{"./internal/dev"}, // Last, so that only tests can import it.
}

func rank(pkg string) int {
	return slices.IndexFunc(layers, func(trees []string) bool { return within(pkg, trees...) })
}

func TestCodeImportsNoHigherLayer(t *testing.T) {
	for pkg, imports := range importGraph(t) {
		if !strings.HasPrefix(pkg, "./") {
			continue
		}
		if rank(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
			continue
		}
		for _, imported := range imports {
			if rank(imported) > rank(pkg) {
				t.Errorf("%s imports %s, which is of a higher layer", pkg, imported)
			}
		}
	}
}

// These hold for what is imported indirectly too.
func TestWhatTheLayersAloneWouldAllow(t *testing.T) {
	const bbolt = "go.etcd.io/bbolt"
	inputOutput := []string{"os", "net", "syscall", "golang.org/x/sys", "google.golang.org/grpc", bbolt}
	graph := importGraph(t)
	for tree, forbidden := range map[string][]string{
		"./internal/text":                  inputOutput,
		"./internal/core":                  inputOutput,
		"./internal/agent/environ":         inputOutput,
		"./internal/agent/prompt":          inputOutput,
		"./controlplane/internal/ledger":   inputOutput,
		"./controlplane/internal/schedule": inputOutput,
		"./controlplane/internal/upkeep":   inputOutput,
		"./controlplane":                   {"os/exec", "./internal/agent", "./internal/forge", "./runner"},
		"./runner":                         {"./controlplane", bbolt},
		"./client":                         {"./controlplane", "./internal/forge", bbolt},
	} {
		found := false
		for pkg := range graph {
			if !within(pkg, tree) {
				continue
			}
			found = true
			if chain := pathTo(graph, pkg, forbidden, map[string]bool{}); chain != nil {
				t.Errorf("forbidden import: %s", strings.Join(chain, " -> "))
			}
		}
		if !found {
			t.Errorf("there is no package in %s", tree)
		}
	}
}

func TestEveryPackageHasADocComment(t *testing.T) {
	out, err := exec.Command("go", "list", "-buildvcs=false", "-f", `{{if not .Doc}}{{.ImportPath}}{{end}}`, module+"...").Output()
	if err != nil || len(out) > 0 {
		t.Errorf("these do not say what they own (%v):\n%s", err, out)
	}
}

// What is exported here has to keep working, so it is added to on purpose.
func TestPublicAPI(t *testing.T) {
	for dir, want := range map[string]string{
		"client": `Applied ApplyOptions Ask Client Client.AddTrigger Client.Apply Client.Approve Client.ApproveRound Client.Cancel
			Client.CancelTask Client.Check Client.Close Client.Diff Client.FinishTask Client.FireTrigger
			Client.InPlaceTasks Client.Limits Client.PauseTrigger Client.PullRequests
			Client.ReadOutput Client.ReadReceipt Client.Rebase Client.Reject Client.RejectRound Client.ReleaseTask
			Client.RemoveLimit Client.RemoveTrigger Client.Report Client.ResumeTrigger Client.Retry Client.Revise
			Client.Runs Client.SetLimit Client.Status Client.Submit Client.TakeTask Client.Tell Client.Triggers Client.Usage Client.Wait
			Client.WaitForEnd Client.Watch ConflictError ConflictError.Error ConflictError.Unwrap ErrConflict
			ErrDenied ErrInvalid ErrNeedsYou ErrNotFound ErrNotYet ErrUnreachable Fault Fault.String
			FinishedTask Forecast InPlaceTask Open Options PlanError PlanError.Error PlanError.Unwrap
			Reason ReportFormat ReportHTML ReportJSON ReportMarkdown ReportText RunFilter Submission Submitted
			TakeOptions TakenTask Turn Work`,
		"controlplane": `Config DefaultCertificateLifetime DefaultLostAfter DefaultPoll DefaultSessionLifetime ErrArchive ErrConfig Open RecoverCluster Restore
			Server Server.Addresses Server.Close Server.Serve`,
		"runner": `Config DefaultCacheAge DefaultCacheSize ErrConfig Init Run TrySandbox`,
	} {
		if got := exportedNames(t, dir); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s exports %v", dir, got)
		}
	}
}

func exportedNames(t *testing.T, dir string) (names []string) {
	set := token.NewFileSet()
	var files []*ast.File
	for name, text := range projectFiles(t, ".go") {
		if path.Dir(name) == dir && !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(set, name, text, 0)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
	}
	pkg, err := doc.NewFromFiles(set, files, module+dir)
	if err != nil {
		t.Fatal(err)
	}
	values, funcs := slices.Concat(pkg.Consts, pkg.Vars), pkg.Funcs
	for _, kind := range pkg.Types {
		names, values, funcs = append(names, kind.Name), slices.Concat(values, kind.Consts, kind.Vars), append(funcs, kind.Funcs...)
		for _, method := range kind.Methods {
			names = append(names, kind.Name+"."+method.Name)
		}
	}
	for _, value := range values {
		names = append(names, value.Names...)
	}
	for _, function := range funcs {
		names = append(names, function.Name)
	}
	return slices.Sorted(slices.Values(names))
}
