package checkout

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/files/project"
)

// BenchmarkLargeTree measures 20,000 files, next to what git takes for the like.
func BenchmarkLargeTree(b *testing.B) {
	files := contents{}
	for i := range 20_000 {
		files[fmt.Sprintf("pkg%d/sub%d/file%d.go", i%40, i%1000, i)] = "f" + strings.Repeat(fmt.Sprintln("line of file", i), 50)
	}
	dir, cache := newDir(b, ""), newDir(b, "")
	writeTree(b, dir, files)
	measure := func(name string, work func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			work(b) // Warms the caches.
			for b.Loop() {
				work(b)
			}
		})
	}
	pack := func(opts project.PackOptions) func(*testing.B) {
		return func(b *testing.B) {
			_, err := project.Pack(background, dir, opts)
			check(b, err)
		}
	}
	measure("git add", func(b *testing.B) { sh(b, dir, "rm -rf .git; git init -q; git add -A") })
	sh(b, dir, "save")
	measure("git status", func(b *testing.B) { sh(b, dir, "git status --porcelain") })
	measure("first pack", pack(project.PackOptions{}))
	measure("unchanged pack", pack(project.PackOptions{CacheDir: cache}))

	r := submit(b, dir)
	measure("first move", func(b *testing.B) {
		b.StopTimer()
		slot, err := Open(newDir(b, ""))
		check(b, err)
		b.StartTimer()
		check(b, slot.Move(background, r.packed.Snapshot, r.head, r.store, MoveOptions{}))
	})
	r.move()
	measure("same head", func(*testing.B) {
		r.move()
		r.collect(everything)
	})
	var edits int
	measure("new head and one edit", func(b *testing.B) {
		r.move()
		edits++
		check(b, os.WriteFile(r.slot.Dir()+"/pkg0/sub0/file0.go", fmt.Append(nil, edits), 0o644))

		r.land(r.collect(everything).Inside)
	})
}
