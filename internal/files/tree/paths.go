package tree

import "path/filepath"

// AddParents adds the folders above path to a set that has the parents of all its members.
func AddParents(set map[string]bool, path string) {
	for i := len(path) - 1; i > 0; i-- {
		if path[i] == '/' {
			if set[path[:i]] {
				return
			}
			set[path[:i]] = true
		}
	}
}

// RealPath makes path absolute, and resolves its symlinks.
func RealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
