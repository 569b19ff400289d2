package checkout

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// datedFile is a file's place in time. Two with the same numbers are equally old.
type datedFile struct {
	path string
	// landing is the last that wrote it, or zero for the snapshot.
	landing int
	order   uint32
}

// keepOrder makes the times of the files that are in place follow m.dated, and notes in m.due those
// for the missing ones. A time only moves forward, to now: a file that is written anew is newer
// than every cache, and one that is in order keeps its time and so its caches.
// It returns the latest time that it has given out.
func (m *mover) keepOrder(ctx context.Context) (given int64, _ error) {
	now, dated := time.Now().UnixNano(), m.dated
	m.due = make(map[string]int64, m.head.Len()-len(m.found))
	var latest int64
	var late []lateFile
	for len(dated) > 0 {
		count := slices.IndexFunc(dated, func(f datedFile) bool {
			return f.landing != dated[0].landing || f.order != dated[0].order
		})
		if count < 0 {
			count = len(dated)
		}
		peers := dated[:count]
		dated = dated[count:]
		if at, same := sharedTime(peers, m.found); same && at > latest && at <= now {
			latest = at
			continue
		}
		latest = max(latest+tree.TimeStep, now)
		given = latest
		for _, f := range peers {
			if _, inPlace := m.found[f.path]; inPlace {
				late = append(late, lateFile{f.path, latest})
			} else {
				m.due[f.path] = latest
			}
		}
	}
	return given, m.setTimes(ctx, late)
}

func sharedTime(peers []datedFile, found tree.Records) (at int64, same bool) {
	at = found[peers[0].path].Stamp.Mtime
	return at, !slices.ContainsFunc(peers[1:], func(f datedFile) bool { return found[f.path].Stamp.Mtime != at })
}

// lateFile is in place, and is to get a later time.
type lateFile struct {
	path string
	at   int64
}

// setTimes goes folder by folder, which takes half as long as going by time.
func (m *mover) setTimes(ctx context.Context, files []lateFile) error {
	slices.SortFunc(files, func(a, b lateFile) int { return strings.Compare(a.path, b.path) })
	stamps := make([]tree.Stamp, len(files))
	pathOf := func(i int) string { return files[i].path }
	err := tree.InFolders(ctx, m.root, len(files), pathOf, func(i int, in tree.Folder, name string) (err error) {
		if err = in.SetTime(name, files[i].at); err == nil {
			stamps[i], err = in.Lstat(name)
		}
		return err
	})
	for i, f := range files {
		r := m.found[f.path]
		r.Stamp = stamps[i]
		m.found[f.path] = r
	}
	return err
}
