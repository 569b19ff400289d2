package mounts

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// This file puts a folder of the host together from its entries, where one mount cannot show it.

// maxCopied is the size of the largest file that is copied into a rebuilt home, and so can be written there.
const maxCopied = 256 << 10

// makeRoomFor sees to it that a rule has a place to be mounted on, where the read-only host lacks one.
func (pl *planner) makeRoomFor(rule policy.Rule) {
	around := pl.rules.At(filepath.Dir(rule.Path))
	isReadOnly := around.Access == policy.Read || around.Access == policy.Guard
	if !isReadOnly || !around.ShowsHost() || !pl.needsMount(rule) || pl.canMountOn(rule) {
		return
	}
	dir := openAncestor(rule.Path)
	rebuilt := Mount{Kind: Memory, Target: dir}
	for _, entry := range readDir(dir) {
		path := filepath.Join(dir, entry.Name())
		isInTheWay := policy.Within(rule.Path, path)
		if !isInTheWay {
			pl.carryOver(&rebuilt, path, entry.Type())
		}
	}
	pl.put(rebuilt, policy.Hide)
}

func (pl *planner) needsMount(rule policy.Rule) bool {
	_, isSpecial := pl.special[rule.Path]
	return rule.Access != policy.Hide || isSpecial || pl.rules.HasBelow(rule.Path)
}

func (pl *planner) canMountOn(rule policy.Rule) bool {
	info, err := os.Lstat(rule.Path)
	return err == nil && (rule.Source == "" || info.IsDir() == isDir(rule.Source))
}

// carryOver shows one entry of the host in a rebuilt folder, read-only.
func (pl *planner) carryOver(rebuilt *Mount, path string, kind fs.FileMode) {
	switch {
	case pl.hasRule(path):
	case kind == fs.ModeSymlink:
		if target, err := os.Readlink(path); err == nil {
			rebuilt.addEntry(path, fs.ModeSymlink, []byte(target))
		}
	case kind.IsDir() || kind.IsRegular():
		pl.rules = pl.rules.With(policy.Rule{Path: path, Access: policy.Read})
		pl.bystanders[path] = true
	}
}

// openAncestor returns the deepest folder above path that this user can list and enter.
func openAncestor(path string) string {
	dir := filepath.Dir(path)
	for dir != "/" && (!isDir(dir) || unix.Access(dir, unix.R_OK|unix.X_OK) != nil) {
		dir = filepath.Dir(dir)
	}
	return dir
}

func (pl *planner) hasMountsBelow(dir string) bool {
	return slices.ContainsFunc(pl.host.Mountpoints, func(point string) bool {
		return point != dir && policy.Within(point, dir)
	})
}

// splitOverlay makes up for the kernel, which refuses an overlay on a folder with mounts
// below it. The folders that tools write to get an overlay each, and the others are read-only.
func (pl *planner) splitOverlay(dir string) {
	rebuilt := Mount{Kind: Overlay, Target: dir, Writable: true}
	for _, entry := range readDir(dir) {
		path := filepath.Join(dir, entry.Name())
		isMountpoint := slices.Contains(pl.host.Mountpoints, path)
		isForTools := pl.policy.MayVanish(path) && !isMountpoint
		info, err := entry.Info()
		switch {
		case err != nil || pl.hasRule(path) || slices.Contains(pl.policy.Files, path):
		case info.IsDir() && (isForTools || pl.policy.HoldsCache(path) || pl.holdsFile(path)):
			pl.rules = pl.rules.With(policy.Rule{Path: path, Access: policy.Own})
		case info.Mode().IsRegular() && info.Size() <= maxCopied:
			if content, err := os.ReadFile(path); err == nil {
				rebuilt.addEntry(path, info.Mode().Perm(), content)
			}
		default:
			pl.carryOver(&rebuilt, path, entry.Type())
		}
	}
	pl.put(rebuilt, policy.Hide)
}

func (pl *planner) holdsFile(dir string) bool {
	return slices.ContainsFunc(pl.policy.Files, func(file string) bool { return policy.Within(file, dir) })
}

func readDir(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir) // What cannot be listed is left out.
	return entries
}
