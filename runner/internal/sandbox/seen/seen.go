// Package seen tells whether the files that something was made from are still as they were.
package seen

import (
	"os"
	"time"
)

// tick is the longest step of the clock that stamps files. Two changes within one get the same stamp.
const tick = 10 * time.Millisecond

// Files are those that were noted. The zero value has none.
type Files struct {
	infos map[string]os.FileInfo
	// unsure says that one had only just changed.
	unsure bool
}

// Note is to be called before a file is read, or a folder listed.
func (f *Files) Note(path string) {
	if _, known := f.infos[path]; known {
		return
	}
	if f.infos == nil {
		f.infos = map[string]os.FileInfo{}
	}
	info, err := os.Lstat(path)
	f.infos[path] = info
	f.unsure = f.unsure || err == nil && time.Since(info.ModTime()).Abs() < tick
}

// AreUnchanged may say no of files that are.
func (f *Files) AreUnchanged() bool {
	for path, before := range f.infos {
		now, _ := os.Lstat(path)
		if now == nil && before == nil {
			continue
		}
		if !os.SameFile(now, before) || !now.ModTime().Equal(before.ModTime()) || now.Size() != before.Size() {
			return false
		}
	}
	return !f.unsure
}
