package checkout

import (
	"slices"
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
func (m *mover) keepOrder() (given int64, _ error) {
	now, dated := time.Now().UnixNano(), m.dated
	m.due = make(map[string]int64, m.head.Len()-len(m.found))
	var latest int64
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
		if err := m.setTimes(peers, latest); err != nil {
			return 0, err
		}
	}
	return given, nil
}

func sharedTime(peers []datedFile, found tree.Records) (at int64, same bool) {
	at = found[peers[0].path].Stamp.Mtime
	return at, !slices.ContainsFunc(peers[1:], func(f datedFile) bool { return found[f.path].Stamp.Mtime != at })
}

func (m *mover) setTimes(files []datedFile, at int64) (err error) {
	for _, f := range files {
		r, inPlace := m.found[f.path]
		if !inPlace {
			m.due[f.path] = at
			continue
		}
		if err := tree.SetTime(m.root+"/"+f.path, at); err != nil {
			return err
		}
		if r.Stamp, err = tree.Lstat(m.root + "/" + f.path); err != nil {
			return err
		}
		m.found[f.path] = r
	}
	return nil
}
