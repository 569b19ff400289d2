package policy

import (
	"os"
	"path/filepath"
	"slices"
)

// neededVariables name files or folders that programs cannot do without.
var neededVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",
	"GIT_SSL_CAPATH", "PIP_CERT", "GOROOT", "JAVA_HOME", "LD_LIBRARY_PATH",
}

// systemFolders are NixOS's programs and drivers.
var systemFolders = []string{"/run/current-system", "/run/booted-system", "/run/opengl-driver", "/run/wrappers"}

// toolchains keeps readable the programs that lie in the shared folders, as those of fnm do.
func toolchains(r Request) (rules Rules) {
	paths := slices.Clone(systemFolders)
	for _, name := range neededVariables {
		paths = append(paths, filepath.SplitList(r.getenv(name))...)
	}
	for _, dir := range filepath.SplitList(r.getenv("PATH")) {
		if inSharedFolder(dir) {
			paths = append(paths, installation(dir))
			paths = append(paths, linkedPrograms(dir)...)
		}
	}
	for _, path := range paths {
		if inSharedFolder(path) {
			rules = append(rules, reveal(path)...)
		}
	}
	return rules
}

func inSharedFolder(path string) bool {
	path = filepath.Clean(path)
	return slices.ContainsFunc(sharedFolders, func(dir string) bool { return path != dir && Within(path, dir) })
}

// installation returns the folder with all that the programs in dir are likely to need.
func installation(dir string) string {
	parent := filepath.Dir(filepath.Clean(dir))
	if _, err := os.Stat(filepath.Join(parent, "lib")); err == nil || filepath.Base(parent) == "node_modules" {
		if inSharedFolder(parent) {
			return parent
		}
	}
	return dir
}

func linkedPrograms(dir string) (targets []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			targets = append(targets, Resolve(filepath.Join(dir, entry.Name())))
		}
	}
	return targets
}

// reveal makes a path readable, by that name too where a symlink on the way to it is hidden.
func reveal(path string) Rules {
	// After an upgrade, /proc/self/exe can still be run, but leads to no file that could be mounted.
	if _, err := os.Stat(Resolve(path)); err != nil {
		return nil
	}
	path = filepath.Clean(path)
	rules := rulesFor(Read, path)
	if real := rules[0].Path; real != path && inSharedFolder(path) && !Within(path, "/var/run") {
		rules = append(rules, Rule{Path: path, Access: Read, Source: real})
	}
	return rules
}
