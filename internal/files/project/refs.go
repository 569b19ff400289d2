package project

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	tagPrefix    = "refs/tags/"
	remotePrefix = "refs/remotes/"
)

// refs is how the user's repository stands, as far as that can be told without
// walking its history. What travels depends on nothing else.
type refs struct {
	// head is the commit that is checked out, if any, and branch its ref.
	head, branch string
	// defaultBranch is a ref under refs/heads, and upstream its remote-tracking ref. Either may be empty.
	defaultBranch, upstream string
	// branches maps the refs among these to their commits, and tags has every tag's object.
	branches, tags map[string]string
	settings       settings
	// shallow are the commits at which a shallow clone ends.
	shallow []string
	// fetched names what a partial clone has got from its server so far.
	fetched []string
	// localAttributes and globalAttributes are the texts of the attribute files outside the tree.
	localAttributes, globalAttributes []byte
}

// settings are the few of git's that bear on a history, by their names in small letters.
type settings map[string]string

func readSettings(ctx context.Context, g tree.Git) (settings, error) {
	list, _, err := g.Ask(ctx, "config", "-z", "--get-regexp",
		`^(core\.(abbrev|attributesfile|autocrlf|eol|filemode|sparsecheckout|symlinks)|init\.defaultbranch)$`)
	all := settings{}
	for _, entry := range tree.SplitNUL(list) {
		key, value, given := strings.Cut(entry, "\n")
		if !given {
			value = "true"
		}
		all[key] = value // The last one counts.
	}
	return all, err
}

// is reports whether a setting has a truth value, in any of git's spellings.
func (s settings) is(key string, want bool) bool {
	spellings := []string{"false", "no", "off", "0"}
	if want {
		spellings = []string{"true", "yes", "on", "1"}
	}
	return slices.Contains(spellings, strings.ToLower(s[key]))
}

// readRefs looks at the repository that g runs at the top of, in which head is checked out.
func readRefs(ctx context.Context, g tree.Git, head string) (*refs, error) {
	r := &refs{head: head, branches: map[string]string{}, tags: map[string]string{}}
	var err error
	if r.settings, err = readSettings(ctx, g); err != nil {
		return nil, err
	}
	list, err := g.Run(ctx, "for-each-ref", "--format=%(HEAD)%(objectname) %(refname) %(symref)",
		branchPrefix, remotePrefix, tagPrefix)
	if err != nil {
		return nil, err
	}
	commits, aliases := map[string]string{}, map[string]string{}
	for line := range strings.Lines(list) {
		switch fields := strings.Fields(line[1:]); {
		case len(fields) == 3:
			aliases[fields[1]] = fields[2]
		case len(fields) != 2:
		case strings.HasPrefix(fields[1], tagPrefix):
			r.tags[fields[1]] = fields[0]
		case line[0] == '*' && head != "":
			r.branch = fields[1]
			r.branches[r.branch] = head
			commits[r.branch] = head
		default:
			commits[fields[1]] = fields[0]
		}
	}
	r.chooseDefault(commits, aliases)
	gitDir, err := g.Run(ctx, "rev-parse", "--git-common-dir")
	if err != nil {
		return nil, err
	}
	gitDir = pathFrom(g.Dir, gitDir)
	r.readCloneKind(gitDir)
	return r, r.readAttributes(ctx, g, gitDir)
}

// chooseDefault takes the branch that the remote calls its own, and else the first of the usual names.
func (r *refs) chooseDefault(commits, aliases map[string]string) {
	remote := remotePrefix + mainRemote(commits) + "/"
	declared := strings.TrimPrefix(aliases[remote+"HEAD"], remote)
	for _, name := range []string{declared, "main", "master", r.settings["init.defaultbranch"], "trunk"} {
		local, tracked := commits[branchPrefix+name], commits[remote+name]
		if local == "" && tracked == "" {
			continue
		}
		r.defaultBranch = branchPrefix + name
		r.branches[r.defaultBranch] = cmp.Or(local, tracked) // As `git checkout NAME` would make it.
		if tracked != "" {
			r.upstream = remote + name
			r.branches[r.upstream] = tracked
		}
		return
	}
}

// mainRemote is origin if there is such a remote, and else the first by name.
func mainRemote(commits map[string]string) (first string) {
	for ref := range commits {
		rest, ok := strings.CutPrefix(ref, remotePrefix)
		name, _, _ := strings.Cut(rest, "/")
		if ok && name == "origin" {
			return name
		}
		if ok && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

func (r *refs) readCloneKind(dir string) {
	// Only such clones have these files.
	shallow, _ := os.ReadFile(filepath.Join(dir, "shallow"))
	r.shallow = strings.Fields(string(shallow))
	packs, _ := os.ReadDir(filepath.Join(dir, "objects", "pack"))
	for _, pack := range packs {
		if strings.HasSuffix(pack.Name(), ".promisor") {
			r.fetched = append(r.fetched, pack.Name())
		}
	}
}

func (r *refs) readAttributes(ctx context.Context, g tree.Git, gitDir string) (err error) {
	global := usualGitFile("attributes")
	if _, set := r.settings["core.attributesfile"]; set {
		if global, err = g.Run(ctx, "config", "--path", "--get", "core.attributesFile"); err != nil {
			return err
		}
	}
	// git, too, passes over one that it cannot read.
	r.globalAttributes, _ = os.ReadFile(pathFrom(g.Dir, global))
	r.localAttributes, _ = os.ReadFile(filepath.Join(gitDir, "info", "attributes"))
	return nil
}

// pathFrom returns what path means to a git that runs in dir.
func pathFrom(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// shortNameLength returns how many digits the user's git gives a short name, as in `git
// describe`. Unless it is set, it grows with the objects, of which a checkout has fewer.
func (r *refs) shortNameLength(ctx context.Context, g tree.Git) (uint32, error) {
	noObject := strings.Repeat("0", len(r.tips()[0]))
	short, err := g.Run(ctx, "rev-parse", "--short", noObject)
	return uint32(len(short)), err
}

// defaultTips are the commits of the default branch, the upstream's first.
func (r *refs) defaultTips() []string {
	return withoutEmpty(r.branches[r.upstream], r.branches[r.defaultBranch])
}

// tips are all the commits whose history travels.
func (r *refs) tips() []string { return withoutEmpty(append(r.defaultTips(), r.head)...) }

func withoutEmpty(commits ...string) []string {
	return slices.Compact(slices.DeleteFunc(commits, func(commit string) bool { return commit == "" }))
}

// tagsOn returns the tags of the commits that travel, and the objects of the annotated ones.
func (r *refs) tagsOn(ctx context.Context, g tree.Git, part stretch) (tags map[string]string, objects []string, _ error) {
	if len(r.tags) == 0 {
		return nil, nil, nil
	}
	list, _, err := g.Ask(ctx, "show-ref", "--tags", "--dereference")
	ids := map[string]string{}
	for line := range strings.Lines(list) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		ids[name] = id
	}
	tags = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.tags)) {
		commit, annotated := ids[name+"^{}"]
		if !part.has[cmp.Or(commit, ids[name])] {
			continue
		}
		tags[name] = ids[name]
		if annotated {
			objects = append(objects, ids[name])
		}
	}
	return tags, objects, err
}

// repository describes what a checkout gets.
func (r *refs) repository(tags map[string]string, part stretch, abbrev uint32) *heddlev1.Repository {
	all := maps.Clone(r.branches)
	maps.Copy(all, tags)
	repo := &heddlev1.Repository{
		Branch:           []byte(r.branch),
		DefaultBranch:    []byte(r.defaultBranch),
		Shallow:          []byte(lines(part.ends)),
		Sha256:           len(r.tips()[0]) == hex.EncodedLen(sha256.Size),
		IgnoresModes:     r.settings.is("core.filemode", false),
		PlainSymlinks:    r.settings.is("core.symlinks", false),
		Abbrev:           abbrev,
		LocalAttributes:  r.localAttributes,
		GlobalAttributes: r.globalAttributes,
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		repo.Refs = fmt.Appendf(repo.Refs, "%s %s\n", all[name], name)
	}
	if strings.HasPrefix(r.upstream, remotePrefix+"origin/") {
		repo.OriginHead = []byte(r.upstream)
	}
	if r.settings.is("core.autocrlf", true) {
		repo.AutoCrlf = "true"
	} else if strings.EqualFold(r.settings["core.autocrlf"], "input") {
		repo.AutoCrlf = "input"
	}
	if strings.EqualFold(r.settings["core.eol"], "crlf") {
		repo.Eol = "crlf"
	}
	return repo
}

func lines(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return strings.Join(list, "\n") + "\n"
}
