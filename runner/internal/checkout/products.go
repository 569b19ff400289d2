package checkout

import (
	"bytes"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file tells a task's work from what its tools have made, among the new files that git ignores.
// What is in doubt counts as work, since to name it costs only a line.

var (
	// toolsOwn are names that nobody gives to sources.
	toolsOwn = append(strings.Fields(`
		.hypothesis .ipynb_checkpoints .eggs htmlcov .coverage
		.cache .parcel-cache .next .nuxt .svelte-kit .astro .angular .vite .nx .docusaurus
		.eslintcache .stylelintcache .sass-cache .zig-cache zig-out CMakeFiles CMakeCache.txt .DS_Store
		Debug Release _ next-env.d.ts coverage.xml coverage.txt coverage.html coverage.json lcov.info junit.xml
		package-lock.json yarn.lock pnpm-lock.yaml Cargo.lock`), remade...)
	// remade are folders that their tools make again by themselves.
	remade         = strings.Fields(`__pycache__ .pytest_cache .mypy_cache .ruff_cache .turbo .nyc_output`)
	productEndings = strings.Fields(`
		.o .obj .a .lib .so .dylib .dll .exe .pdb .d .gcda .gcno .rlib .class .jar .war .beam .hi .pyc .pyo .whl .wasm
		.test .out .prof .cov .lcov .map .tsbuildinfo .log .pid .tmp .swp .orig .rej .bak .tgz`)
	// fixtureFolders hold what tests read, whatever its ending.
	fixtureFolders = strings.Fields(`testdata fixtures __fixtures__`)
	// outputFolders are names for sources too, so they count only where a build starts. A bin folder
	// may hold scripts, so its files are judged one by one.
	outputFolders = strings.Fields(`build dist out obj tmp coverage _site test-results playwright-report`)
	buildFiles    = strings.Fields(`
		package.json go.mod Cargo.toml pyproject.toml setup.py Makefile CMakeLists.txt pom.xml build.gradle build.gradle.kts`)
	// sourceEndings has what a file may have been compiled from, by its own ending.
	sourceEndings = map[string][]string{
		".js": {".ts", ".tsx", ".jsx"}, ".mjs": {".ts", ".mts"}, ".cjs": {".ts", ".cts"},
		".d.ts": {".ts", ".tsx"}, ".css": {".scss", ".sass", ".less"},
	}
)

// workAmong returns those of the ignored files that no tool is known to make. landing is the rest of the change.
func (c *Checkout) workAmong(ignored, landing []difference, head expected) (work []difference) {
	if len(ignored) == 0 {
		return nil
	}
	names := map[string]bool{}
	for file := range head.paths {
		names[path.Base(file)] = true
	}
	for _, d := range landing {
		names[path.Base(d.path)] = true
	}
	isToolsFolder := map[string]bool{}
	inToolsFolder := func(file string) bool {
		for folder := range manifest.Parents(file) {
			if _, known := isToolsFolder[folder]; !known {
				isToolsFolder[folder] = !head.folders[folder] && c.isToolsFolder(folder, head)
			}
			if isToolsFolder[folder] {
				return true
			}
		}
		return false
	}
	for _, d := range ignored {
		if !inToolsFolder(d.path) && !c.isProduct(d) && !isCompiled(path.Base(d.path), names) {
			work = append(work, d)
		}
	}
	return work
}

func (c *Checkout) isToolsFolder(folder string, head expected) bool {
	name, parent := path.Base(folder), path.Dir(folder)
	if slices.Contains(outputFolders, name) {
		return parent == "." || slices.ContainsFunc(buildFiles, func(file string) bool { return head.has(parent + "/" + file) })
	}
	st, _ := tree.Lstat(c.Dir() + "/" + folder)
	tag, _ := tree.Lstat(c.Dir() + "/" + folder + "/CACHEDIR.TAG")
	return slices.Contains(toolsOwn, name) || c.isInstalled(folder, st) || tag.Exists()
}

func (c *Checkout) isProduct(d difference) bool {
	name := path.Base(d.path)
	if slices.Contains(toolsOwn, name) || strings.HasPrefix(name, ".coverage.") || c.isInstalled(d.path, d.stamp) {
		return true
	}
	if slices.Contains(productEndings, path.Ext(name)) {
		return !isBelowAny(d.path, fixtureFolders)
	}
	return d.stamp.Kind() == tree.Executable && c.isBinary(d)
}

// isBelowAny reports whether a folder above a file has one of the names.
func isBelowAny(file string, names []string) bool {
	folders := strings.Split(path.Dir(file), "/")
	return slices.ContainsFunc(folders, func(name string) bool { return slices.Contains(names, name) })
}

func (c *Checkout) isBinary(d difference) bool {
	content, err := tree.OpenContent(c.Dir()+"/"+d.path, d.stamp.Kind())
	if err != nil {
		return false
	}
	defer content.Close()
	start, _ := io.ReadAll(io.LimitReader(content, 512))
	return bytes.IndexByte(start, 0) >= 0
}

// isCompiled reports whether one of the names is that of the source of a file.
func isCompiled(name string, names map[string]bool) bool {
	for ending, sources := range sourceEndings {
		stem, found := strings.CutSuffix(name, ending)
		if found && slices.ContainsFunc(sources, func(source string) bool { return names[stem+source] }) {
			return true
		}
	}
	return false
}
