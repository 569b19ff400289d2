// Package depfile knows the manifests of package managers, such as package.json. Each lists a package's
// dependencies, and also says how it is built and tested. This package tells the two apart, and does no I/O.
package depfile

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
)

// MaxBytes is the size of the largest manifest that is read.
const MaxBytes = 16 << 20

type table = map[string]any

type format struct {
	parse func([]byte) (table, error)
	// open are the keys that any task may change, with "." between levels and "*" for any name. They
	// are listed, and not the others, since every test runner brings a key of its own.
	open []string
}

var formats = map[string]format{
	"go.mod": {parseGoMod, strings.Fields(`require replace exclude retract tool go toolchain`)},
	"package.json": {parseJSON, strings.Fields(`
		dependencies devDependencies optionalDependencies peerDependencies peerDependenciesMeta dependenciesMeta
		bundleDependencies bundledDependencies overrides resolutions pnpm.overrides pnpm.onlyBuiltDependencies
		version description keywords license author contributors homepage repository bugs funding engines
		type main module browser types typings exports imports bin files sideEffects`)},
	"pyproject.toml": {parseTOML, strings.Fields(`
		project dependency-groups tool.uv.sources tool.uv.dev-dependencies
		tool.poetry.dependencies tool.poetry.dev-dependencies tool.poetry.group tool.poetry.extras
		tool.poetry.version tool.poetry.description tool.poetry.scripts`)},
	"setup.cfg": {parseINI, strings.Fields(`metadata options`)},
	"Cargo.toml": {parseTOML, strings.Fields(`
		dependencies dev-dependencies build-dependencies patch workspace.dependencies workspace.package
		target.*.dependencies target.*.dev-dependencies target.*.build-dependencies
		package.version package.description package.keywords package.categories package.license package.authors
		package.readme package.homepage package.repository package.documentation package.edition package.rust-version`)},
}

// Names lists the manifests that are known.
func Names() []string { return slices.Sorted(maps.Keys(formats)) }

// IsNamedBy reports whether an entry of a scope ends in a manifest's name.
func IsNamedBy(entry string) bool {
	_, known := formats[path.Base(entry)]
	return known
}

// Named returns the entries of a scope that do.
func Named(entries []string) scope.Scope {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return !IsNamedBy(entry) })
}

// ChangedSettings returns the keys in which two versions of a manifest differ, apart from the dependencies
// and what only describes the package. A version that does not exist is nil.
func ChangedSettings(file string, before, after []byte) (keys []string, _ error) {
	f, known := formats[path.Base(file)]
	if !known {
		return nil, nil
	}
	old, err := f.read(before)
	if err != nil {
		return nil, nil // It ran no test as it was.
	}
	changed, err := f.read(after)
	if err != nil {
		return nil, err
	}
	return f.differences(nil, old, changed), nil
}

func (f format) read(text []byte) (table, error) {
	if text == nil {
		return nil, nil
	}
	return f.parse([]byte(strings.TrimPrefix(string(text), "\uFEFF")))
}

func (f format) differences(at []string, before, after any) (keys []string) {
	if reflect.DeepEqual(before, after) || f.isOpen(at) {
		return nil
	}
	old, wasTable := before.(table)
	changed, isTable := after.(table)
	// Even an empty table can count: pytest reads no other file once pyproject.toml has its own.
	if !wasTable && before != nil || !isTable && after != nil || len(at) > 0 && len(old)+len(changed) == 0 {
		return []string{strings.Join(at, ".")}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(changed))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		keys = append(keys, f.differences(append(slices.Clip(at), name), old[name], changed[name])...)
	}
	return keys
}

func (f format) isOpen(key []string) bool {
	return slices.ContainsFunc(f.open, func(open string) bool {
		return slices.EqualFunc(strings.Split(open, "."), key, func(want, name string) bool { return want == "*" || want == name })
	})
}
