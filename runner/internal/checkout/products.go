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
		next-env.d.ts coverage.xml coverage.txt coverage.html cover.html coverage.json lcov.info junit.xml
		package-lock.json yarn.lock pnpm-lock.yaml Cargo.lock`), remade...)
	// remade are folders that their tools make again by themselves.
	remade         = strings.Fields(`__pycache__ .pytest_cache .mypy_cache .ruff_cache .turbo .nyc_output`)
	productEndings = strings.Fields(`
		.o .obj .a .lib .so .dylib .dll .exe .pdb .d .gcda .gcno .rlib .class .jar .war .beam .hi .pyc .pyo .whl .wasm
		.out .prof .cov .lcov .map .tsbuildinfo .log .pid .tmp .swp .orig .rej .bak .tgz`)
	// fixtureFolders hold what tests and builds read, whatever its ending.
	fixtureFolders = strings.Fields(`testdata data fixtures __fixtures__ wrapper`)
	// toolsMarks are files by which a tool shows that a folder is its own.
	toolsMarks = strings.Fields(`CACHEDIR.TAG CMakeCache.txt build.ninja`)
	// outputFolders are names for sources too, as in build/Dockerfile. So they count only where a build
	// starts, and only for what builds put there: outputEndings, binary files and copies of sources.
	outputFolders = strings.Fields(`build dist out obj tmp coverage _site test-results playwright-report`)
	outputEndings = strings.Fields(`
		.js .mjs .cjs .d.ts .d.mts .d.cts .css .html .svg .json .webmanifest .xml .txt .info .lst .cache`)
	buildFiles = strings.Fields(`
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
	type copyOf struct {
		name string
		size int64
	}
	names, copies := map[string]bool{}, map[copyOf]bool{}
	addSource := func(file string, size int64) {
		names[path.Base(file)] = true
		copies[copyOf{path.Base(file), size}] = true
	}
	for file := range head.paths {
		addSource(file, head.record(file).File.Size)
	}
	for _, d := range landing {
		addSource(d.path, d.stamp.Size)
	}
	kinds := map[string]folderKind{}
	kindAbove := func(file string) (kind folderKind) {
		for folder := range manifest.Parents(file) {
			if _, known := kinds[folder]; !known {
				kinds[folder] = c.kindOf(folder, head)
			}
			kind = max(kind, kinds[folder])
		}
		return kind
	}
	for _, d := range ignored {
		name, kind := path.Base(d.path), kindAbove(d.path)
		switch {
		case kind == toolsFolder || c.isProduct(d) || isCompiled(name, names):
		case kind == outputFolder && (hasEnding(name, outputEndings) || copies[copyOf{name, d.stamp.Size}] || c.isBinary(d)):
		default:
			work = append(work, d)
		}
	}
	return work
}

// folderKind says how much of a new folder is a tool's.
type folderKind int

const (
	plainFolder folderKind = iota
	outputFolder
	toolsFolder
)

func (c *Checkout) kindOf(folder string, head expected) folderKind {
	if head.folders[folder] {
		return plainFolder
	}
	name, parent := path.Base(folder), path.Dir(folder)
	st, _ := tree.Lstat(c.Dir() + "/" + folder)
	isMarked := slices.ContainsFunc(toolsMarks, func(mark string) bool {
		st, _ := tree.Lstat(c.Dir() + "/" + folder + "/" + mark)
		return st.Exists()
	})
	startsBuild := parent == "." || slices.ContainsFunc(buildFiles, func(file string) bool { return head.has(parent + "/" + file) })
	// As in bin/Debug. Among sources, it may be a part of the program.
	isConfiguration := name == "Debug" || name == "Release"
	switch {
	case isMarked || slices.Contains(toolsOwn, name) || c.isInstalled(folder, st):
		return toolsFolder
	case isConfiguration && !head.folders[parent], name == "_" && path.Base(parent) == ".husky":
		return toolsFolder
	case isConfiguration, startsBuild && slices.Contains(outputFolders, name):
		return outputFolder
	}
	return plainFolder
}

func hasEnding(name string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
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
