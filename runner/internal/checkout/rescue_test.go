package checkout

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/scope"
)

// withData has files that are tracked although a rule ignores them.
const withData = sample + `; mkdir data; seq 100 140 >data/rates.csv; echo EUR,1 >data/tiny.csv; : >data/empty.csv
	save; echo '*.csv' >>.gitignore; echo '*.bak' >>.gitignore`

func TestWhatATaskMovedOrAddedNeverVanishes(t *testing.T) {
	const wholeFolder = "data/empty.csv data/rates.csv data/tiny.csv to/empty.csv to/rates.csv to/tiny.csv"
	opts := CollectOptions{
		Writes:    scope.Scope{"data", "to", "src", "docs"},
		Scratch:   scope.Scope{"tmp"},
		Cache:     scope.Scope{"deps"},
		Artifacts: scope.Scope{"reports"},
	}
	for _, tc := range []struct{ name, script, inside, outside, stranded string }{
		{name: "git mv of a folder", script: "git mv data to", inside: wholeFolder},
		{name: "mv of a folder", script: "mv data to", inside: wholeFolder},
		{name: "copied and removed", script: "cp -r data to; rm -r data", inside: wholeFolder},
		{name: "moved and committed", script: "mv data to; git add -A; git commit -qm moved", inside: wholeFolder},
		{name: "moved and rewritten", script: "mv data to; echo new >n; mv n to/tiny.csv", inside: wholeFolder},
		{name: "renamed and replaced", script: "mkdir to; mv data/rates.csv to/r.csv; sed -i 's/.*/new/' to/r.csv", inside: "data/rates.csv to/r.csv"},
		{name: "renamed and rewritten in place", script: "mv data/rates.csv data/b.csv; echo new >data/b.csv", inside: "data/b.csv data/rates.csv"},
		{name: "renamed and edited", script: "sed s/100/7/ data/rates.csv >data/b.csv; rm data/rates.csv", inside: "data/b.csv data/rates.csv"},
		{name: "a short file renamed and edited", script: "sed s/1/2/ data/tiny.csv >data/b.csv; rm data/tiny.csv", inside: "data/b.csv data/tiny.csv"},
		{name: "to an ignored name", script: "mv src/a src/a.o", inside: "src/a src/a.o"},
		{name: "set aside", script: "mv data/tiny.csv data/old.csv; echo new >data/tiny.csv", inside: "data/old.csv data/tiny.csv"},
		{name: "added by force", script: "touch src/x.o src/y.o; git add -f src/x.o", inside: "src/x.o"},
		{name: "committed", script: "touch src/x.o; git add -f src/x.o; git commit -qm x", inside: "src/x.o"},
		{name: "in a split index", script: "touch src/x.o; git add -f src/x.o; git update-index --split-index", inside: "src/x.o"},

		{name: "out of the scope", script: "mv src/a a", outside: "a"},
		{name: "ignored and out of the scope", script: "mv data/tiny.csv .", outside: "tiny.csv"},
		{name: "forced out of the scope", script: "touch x.o; git add -f x.o", outside: "x.o"},
		{name: "into scratch", script: "mkdir tmp; git mv src/a tmp/x; rm src/b", inside: "src/b", stranded: "src/a>tmp/x:scratch"},
		{name: "a folder into the cache", script: "mv docs deps", stranded: "docs/d>deps/d:cache"},
		{name: "into artifacts", script: "mkdir reports; cp src/a reports/x; rm src/a", stranded: "src/a>reports/x:artifacts"},
		{name: "forced in the cache", script: "mkdir deps; touch deps/x; git add -f deps/x", stranded: ">deps/x:cache"},

		{name: "a new file with the inode of a deleted one", script: "rm src/a; echo other >src/x.o", inside: "src/a"},
		{name: "a backup", script: "mv src/a src/a.bak; echo A >src/a", inside: "src/a"},
		{name: "a copy of what is still there", script: "mkdir tmp; cp src/a tmp; cp src/a src/a.o"},
		{name: "a build of what was renamed", script: "cp src/a src/c; rm src/a; mkdir dist; cp src/c dist/a", inside: "src/a src/c"},
		{name: "a common name", script: "rm src/a; mkdir -p deps/x deps/y; echo 1 >deps/x/a; echo 2 >deps/y/a", inside: "src/a"},
		{name: "scratch that was committed with the rest", script: "mkdir tmp; touch tmp/notes src/c; save", inside: "src/c"},
		{name: "a damaged index", script: "touch src/x.o; echo junk >.git/index"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			r := submit(t, newDir(t, withData))
			r.move("deps")
			if tc.name == "renamed and rewritten in place" && birthTime(r.slot.Dir()) == 0 {
				t.Skip("this file system does not say when a file was made")
			}
			r.run(tc.script)
			got := r.collect(opts)
			var stranded []string
			for _, s := range got.Stranded {
				stranded = append(stranded, s.From+">"+s.Path+":"+s.Key)
			}
			wantPaths(t, got.Inside.Paths(), strings.Fields(tc.inside)...)
			wantPaths(t, got.Outside, strings.Fields(tc.outside)...)
			wantPaths(t, stranded, strings.Fields(tc.stranded)...)
		})
	}
}

func TestAnOldCopyInTheCacheIsNoMove(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.move("deps")
	r.run("mkdir deps; cp src/a deps")
	r.move("deps")
	r.run("rm src/a")
	r.restart()
	got := r.collect(CollectOptions{Writes: scope.Scope{"src"}, Cache: scope.Scope{"deps"}})
	wantPaths(t, got.Inside.Paths(), "src/a")
}
