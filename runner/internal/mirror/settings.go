package mirror

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// Settings are what a mirror needs to know of the runner's own git configuration.
type Settings struct {
	// Secrets are the credentials that are written in it.
	Secrets []mask.Secret

	name, email string
	hasHelper   bool
	// filters name its content filters, which a repository's attributes could call for.
	filters []string
}

var (
	// loginInURL finds a password, or a user's name that can only be a token.
	loginInURL   = lazy.Regexp(`(?i)https?://(?:[^/@\s:]*:([^/@\s]+)|([\w-]*\d[\w-]{15,}|[\w-]{20,}\d[\w-]*))@`)
	secretHeader = lazy.Regexp(`(?i)^[\w-]*(auth|token|key|secret|cookie)[\w-]*:\s*\S`)
)

// ReadSettings asks git.
func ReadSettings(ctx context.Context) (s Settings, _ error) {
	list, err := tree.UserGit("/").Setenv("GIT_DIR="+os.DevNull).Run(ctx, "config", "--list", "-z")
	if err != nil {
		return s, fmt.Errorf("read the runner's git configuration: %w", err)
	}
	addSecret := func(value string) {
		s.Secrets = append(s.Secrets, mask.Secret{Name: "a credential of the runner's git", Value: value, Suspected: true})
	}
	for _, entry := range tree.SplitNUL(list) {
		key, value, _ := strings.Cut(entry, "\n")
		section, rest, _ := strings.Cut(key, ".")
		words := strings.Fields(value)
		switch last := strings.LastIndexByte(rest, '.'); {
		case rest[last+1:] == "proxy": // Tasks need its password too.
			continue
		case key == "user.name":
			s.name = value
		case key == "user.email":
			s.email = value
		case section == "credential" && rest[last+1:] == "helper":
			s.hasHelper = true
		case section == "filter" && last > 0 && !slices.Contains(s.filters, rest[:last]):
			s.filters = append(s.filters, rest[:last])
		case section == "http" && rest[last+1:] == "extraheader" && secretHeader().MatchString(value):
			addSecret(words[len(words)-1])
		}
		for _, login := range loginInURL().FindAllStringSubmatch(entry, -1) {
			addSecret(login[1] + login[2])
		}
	}
	return s, nil
}

func (s Settings) masks() mask.Secrets { return mask.Secrets{}.Named(s.Secrets...) }

// identity returns the variables that name who makes a commit.
func (s Settings) identity() (variables []string) {
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		variables = append(variables,
			role+"_NAME="+cmp.Or(os.Getenv(role+"_NAME"), s.name, tree.IdentityName),
			role+"_EMAIL="+cmp.Or(os.Getenv(role+"_EMAIL"), s.email, tree.IdentityEmail))
	}
	return variables
}

// fixedConfig overrules the runner's settings, so that every runner makes the same snapshot.
const fixedConfig = `[core]
	bare = true
	autocrlf = false
	eol = lf
	fileMode = true
	symlinks = true
	sparseCheckout = false
	excludesFile = /dev/null
	attributesFile = /dev/null
	hooksPath = /dev/null
	logAllRefUpdates = false
[gc]
	autoDetach = false
[maintenance]
	autoDetach = false
[lfs]
	locksVerify = false
	skipDownloadErrors = false
	allowIncompletePush = false
`

// config returns the text of a repository's own configuration. It holds no secret.
func (s Settings) config(url, dir string, sha256, lfs bool) string {
	var text strings.Builder
	if sha256 {
		text.WriteString(tree.SHA256Config)
	}
	text.WriteString(fixedConfig)
	fmt.Fprintf(&text, "\tstorage = %s\n[remote \"origin\"]\n\turl = %s\n",
		tree.QuoteSetting(dir+"/lfs"), tree.QuoteSetting(url))
	for _, name := range s.filters {
		fmt.Fprintf(&text, "[filter %s]\n\tclean =\n\tsmudge =\n\tprocess =\n\trequired = false\n", tree.QuoteSetting(name))
	}
	if lfs { // With --skip it never asks a server.
		text.WriteString("[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge --skip -- %f\n" +
			"\tprocess = git-lfs filter-process --skip\n\trequired = true\n")
	}
	return text.String()
}
