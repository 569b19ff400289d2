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

// keepOrder makes the times of the files below root follow dated, and notes them in
// found. A time only moves forward, to now: a file that was written anew stays newer
// than every cache, and one that is in order keeps its time and so its caches.
func keepOrder(root string, dated []datedFile, found tree.Records) error {
	now := time.Now().UnixNano()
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
		if at, same := sharedTime(peers, found); same && at > latest && at <= now {
			latest = at
			continue
		}
		latest = max(latest+tree.TimeStep, now)
		if err := setTimes(root, peers, latest, found); err != nil {
			return err
		}
	}
	if latest >= now {
		tree.AwaitFileClock(latest) // What the task writes must be newer still.
	}
	return nil
}

func sharedTime(peers []datedFile, found tree.Records) (at int64, same bool) {
	at = found[peers[0].path].Stamp.Mtime
	return at, !slices.ContainsFunc(peers[1:], func(f datedFile) bool { return found[f.path].Stamp.Mtime != at })
}

func setTimes(root string, files []datedFile, at int64, found tree.Records) (err error) {
	for _, f := range files {
		r := found[f.path]
		if err := tree.SetTime(root+"/"+f.path, at); err != nil {
			return err
		}
		if r.Stamp, err = tree.Lstat(root + "/" + f.path); err != nil {
			return err
		}
		found[f.path] = r
	}
	return nil
}
