package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// This file follows git's settings to the credentials that lie in no well-known place.

var gitSettings = []place{{names: []string{".gitconfig"}}, {"XDG_CONFIG_HOME", ".config", []string{"git/config"}}}

// maxGitSettings bounds the files that are followed.
const maxGitSettings = 32

const pathInSetting = `["']?([^\s"';#]+)`

var (
	gitInclude = lazy.Regexp(`(?im)(?:^|\])[ \t]*path[ \t]*=[ \t]*"?([^"\r\n;#]+)`)
	// gitLogin finds the store or the socket of a credential helper, a key for ssh or TLS, and a file of cookies.
	gitLogin = lazy.Regexp(`(?im)(?:helper[ \t]*=.*--(?:file|socket)[= \t]+|(?:sslKey|cookieFile)[ \t]*=[ \t]*` +
		`|sshCommand[ \t]*=.*[ \t](?:-i[ \t]*|-o[ \t]*IdentityFile=))\\?` + pathInSetting)
)

// gitLogins returns git's files of settings, with those that they include, and the credentials
// that they name. The runner's own count too, since it fetches and pushes with those.
func gitLogins(r Request) (settings, credentials []string) {
	settings = append(pathsOf(gitSettings, r), "/etc/gitconfig")
	for _, name := range []string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"} {
		settings = append(settings, r.getenv(name), os.Getenv(name))
	}
	settings = slices.DeleteFunc(settings, func(path string) bool { return !filepath.IsAbs(path) || !exists(path) })
	addLogins := func(text string) {
		for _, match := range gitLogin().FindAllStringSubmatch(text, -1) {
			// Not /dev/null, which often stands for none.
			path := fromHome(match[1])
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() || IsSocket(path) {
				credentials = append(credentials, path)
			}
		}
	}
	if command := os.Getenv("GIT_SSH_COMMAND"); command != "" {
		addLogins("sshCommand = " + command)
	}
	for i := 0; i < min(len(settings), maxGitSettings); i++ {
		text, _ := readSettings(settings[i])
		addLogins(string(text))
		for _, match := range gitInclude().FindAllSubmatch(text, -1) {
			path := fromHome(strings.TrimSpace(string(match[1])))
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(settings[i]), path)
			}
			if !slices.Contains(settings, path) {
				settings = append(settings, path)
			}
		}
	}
	return settings, credentials
}

// fromHome reads a path as the runner's own git would.
func fromHome(path string) string {
	for _, home := range []string{"~/", "$HOME/"} {
		if rest, found := strings.CutPrefix(path, home); found {
			return filepath.Join(os.Getenv("HOME"), rest)
		}
	}
	return path
}
