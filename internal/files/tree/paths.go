package tree

import "path/filepath"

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

func RealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
