package repo

import (
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
)

// ciPlaces are the files and folders, from the top of a repository, that tell a CI service what to run.
var ciPlaces = []string{
	".github/workflows", ".github/actions", ".gitea/workflows", ".gitea/actions", ".forgejo/workflows", ".forgejo/actions",
	".gitlab-ci.yml", ".gitlab-ci.yaml", ".gitlab-ci", ".gitlab/ci",
	".circleci", ".buildkite", ".semaphore", ".teamcity", ".tekton", ".builds", ".build.yml", ".azure-pipelines",
	".woodpecker", ".woodpecker.yml", ".woodpecker.yaml", ".drone.yml", ".drone.yaml", ".drone.star", ".drone.jsonnet",
	".travis.yml", ".cirrus.yml", ".cirrus.star", ".appveyor.yml", "appveyor.yml", "bitbucket-pipelines.yml",
	"azure-pipelines.yml", "azure-pipelines.yaml", ".azure-pipelines.yml", "cloudbuild.yaml", "cloudbuild.yml",
	"buildspec.yml", "bitrise.yml", "codemagic.yaml", "jenkinsfile",
}

// isWithin ignores case, as some servers' disks do.
func isWithin(file, place string) bool {
	return strings.HasPrefix(strings.ToLower(file)+"/", strings.ToLower(place)+"/")
}

// UnnamedCIFiles returns those of a change's paths that a CI service would run with the
// repository's secrets, and that no entry of writes names. An entry names a file if it spells
// out the CI file or folder before any pattern. Paths and entries start at the workspace,
// which lies at folder in the repository. The result starts at the top.
func UnnamedCIFiles(folder string, paths, writes []string) (unnamed []string) {
	for _, file := range paths {
		fromTop := path.Join(folder, file)
		// A file on the way to a place could be a symlink that stands for it.
		i := slices.IndexFunc(ciPlaces, func(place string) bool {
			return isWithin(fromTop, place) || isWithin(place, fromTop)
		})
		if i < 0 {
			continue
		}
		names := func(entry string) bool {
			literal, _ := scope.Prefix(entry)
			literal = path.Join(folder, literal)
			return scope.Scope{entry}.Contains(file) && (literal == fromTop || isWithin(literal, ciPlaces[i]))
		}
		if !slices.ContainsFunc(writes, names) {
			unnamed = append(unnamed, fromTop)
		}
	}
	return unnamed
}

// NamesCI reports whether an entry of writes could name a CI file, in the sense of UnnamedCIFiles.
func NamesCI(folder, entry string) bool {
	literal, _ := scope.Prefix(entry)
	literal = path.Join(folder, literal)
	return slices.ContainsFunc(ciPlaces, func(place string) bool { return isWithin(literal, place) })
}
