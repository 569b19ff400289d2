package layer

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// This file remembers what a launch has removed. A store only adds to the host's files,
// so the old version of an upgraded package would else show through the new one.

// removalsFile lies in a store, and has paths that each end with a zero byte.
const removalsFile = ".heddle-removals"

// KeepRemovals notes in store the paths of the host that layers have removed, or made anew.
func KeepRemovals(layers []Layer, store string) error {
	var list []byte
	for _, l := range layers {
		_ = l.walk(func(path, at string, entry fs.DirEntry) error {
			if isWhiteout(entry.Type()) || entry.IsDir() && isOpaque(at) && hasEntries(path) {
				list = append(append(list, path...), 0)
				return skip(entry)
			}
			return nil
		})
	}
	if len(list) == 0 {
		return nil
	}
	return os.WriteFile(filepath.Join(store, removalsFile), list, 0o600)
}

// Removals returns what KeepRemovals has noted.
func Removals(store string) []string {
	file := filepath.Join(store, removalsFile)
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	list, _ := os.ReadFile(file)
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 })
}
