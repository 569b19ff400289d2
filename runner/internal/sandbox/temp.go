package sandbox

import (
	"io/fs"
	"os"
	"path"
	"slices"
)

// This file notices what setup leaves in the attempt's /tmp, which a later attempt would not find.

// litter is what tools leave there for themselves, and make again if it is gone.
var litter = []string{
	"node-compile-cache", "v8-compile-cache*", "yarn--*", "core-js-banners", "tsx-*", "hsperfdata_*", "kotlin-daemon.*",
	"*.log", "*.lock", "*.pid",
}

// LeftInTemp names what the attempt's setup has left in its temporary folder.
func (a *Attempt) LeftInTemp() []string { return a.leftInTemp }

// watchTemp is called before setup runs, and what it returns afterwards.
func (a *Attempt) watchTemp() (done func()) {
	without := func(names, others []string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(others, name) })
	}
	tasks := without(filledEntries(a.box.folders.temp()), a.leftInTemp)
	return func() { a.leftInTemp = without(filledEntries(a.box.folders.temp()), tasks) }
}

// filledEntries lists the entries of dir with any content but litter. Mountpoints have none.
func filledEntries(dir string) (names []string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		isLitter := slices.ContainsFunc(litter, func(pattern string) bool {
			matches, _ := path.Match(pattern, entry.Name())
			return matches
		})
		if !isLitter && hasContent(root.FS(), entry.Name(), entry) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func hasContent(files fs.FS, name string, entry fs.DirEntry) bool {
	if !entry.IsDir() {
		info, err := entry.Info()
		return err == nil && info.Size() > 0
	}
	entries, _ := fs.ReadDir(files, name)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return hasContent(files, name+"/"+e.Name(), e) })
}
