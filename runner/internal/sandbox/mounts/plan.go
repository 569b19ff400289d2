package mounts

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// Host is what a plan needs to know beyond the host's files.
type Host struct {
	// Mountpoints are all of the host's.
	Mountpoints []string
	// Temp is the folder that stands for /tmp.
	Temp string
	// RuntimeDir is XDG_RUNTIME_DIR.
	RuntimeDir string
	// IsRoot says that file permissions do not keep the process from the kernel's settings.
	IsRoot bool
	// Removed are the paths that setup has removed from its own version of the host's folders.
	Removed []string
}

// Plan returns the mounts for a policy. The caller gives each Overlay its Upper and Work.
func Plan(p policy.Policy, host Host) []Mount {
	pl := planner{policy: p, host: host, rules: p.Rules, special: map[string]Mount{}, bystanders: map[string]bool{}}
	pl.pinWaysToHidden()
	pl.addSystem()
	pl.makeRoomForFiles()
	for i := 0; i < len(pl.rules); i++ { // Both steps add rules, which later turns see.
		if pl.rules[i].Access == policy.Own && pl.hasMountsBelow(pl.rules[i].Path) {
			pl.splitOverlay(pl.rules[i].Path)
		}
	}
	for _, rule := range slices.Clone(pl.rules) {
		pl.makeRoomFor(rule)
	}
	for _, rule := range pl.rules[1:] {
		pl.add(rule, pl.rules.HasBelow(rule.Path))
	}
	pl.repeatRemovals()
	if root, rebuilt := pl.special["/"]; rebuilt {
		return append([]Mount{root}, pl.mounts...)
	}
	return pl.mounts
}

type planner struct {
	policy policy.Policy
	host   Host
	rules  policy.Rules
	// special has the mounts that stand for some of the rules as they are, by path.
	special map[string]Mount
	// bystanders are the paths that are carried over into a rebuilt folder.
	bystanders map[string]bool
	mounts     []Mount
}

// put has a mount stand at its target, under a rule that says what lies below it.
func (pl *planner) put(m Mount, access policy.Access) {
	pl.special[m.Target] = m
	pl.rules = pl.rules.With(policy.Rule{Path: m.Target, Access: access})
}

func (pl *planner) hasRule(path string) bool { return pl.rules.At(path).Path == path }

// pinWaysToHidden makes a mount of each folder of the host that could be renamed with something hidden
// in it. The next launch would find that uncovered.
func (pl *planner) pinWaysToHidden() {
	for _, rule := range pl.policy.Rules {
		if !rule.Conceals() {
			continue
		}
		dir := filepath.Dir(rule.Path)
		around := pl.policy.Rules.At(dir)
		if around.Access != policy.Write || !around.ShowsHost() {
			continue
		}
		if _, err := os.Lstat(rule.Path); err != nil {
			continue
		}
		for ; dir != around.Path; dir = filepath.Dir(dir) {
			pl.rules = pl.rules.With(policy.Rule{Path: dir, Access: policy.Write})
		}
	}
}

// makeRoomForFiles has each single file that may be written lie in a folder of the process's
// own, from which it is copied to the host. A mounted file could be neither made nor replaced.
func (pl *planner) makeRoomForFiles() {
	for _, file := range pl.policy.Files {
		around := pl.rules.At(file)
		switch {
		case around.Access == policy.Own, around.Access == policy.Write && around.ShowsHost():
		case pl.special[around.Path].Source == pl.host.Temp:
		case around.ShowsHost():
			pl.rules = pl.rules.With(policy.Rule{Path: openAncestor(file), Access: policy.Own})
		default:
			pl.put(Mount{Kind: Overlay, Target: filepath.Dir(file), Writable: true}, policy.Hide)
		}
	}
}

// add adds the mount for a rule, or has the overlay around it see to that.
func (pl *planner) add(rule policy.Rule, hasRulesBelow bool) {
	around := pl.around(rule.Path)
	inOverlay := around != nil && around.Kind == Overlay
	m, isSpecial := pl.special[rule.Path]
	switch {
	case isSpecial:
	case rule.Access == policy.Hide && inOverlay && !hasRulesBelow:
		if isDir(filepath.Dir(rule.Path)) && around.Source != "" {
			around.addEntry(rule.Path, whiteout, nil)
		}
		return
	case rule.Access == policy.Replace && inOverlay:
		around.addEntry(rule.Path, 0o600, rule.Content)
		return
	case rule.Access == policy.Hide:
		var needed bool
		if m, needed = pl.cover(rule.Path, hasRulesBelow); !needed {
			return
		}
	case rule.Access == policy.Replace:
		m = Mount{Kind: File, Content: rule.Content}
	case rule.Access == policy.Own:
		m = Mount{Kind: Overlay, Writable: true}
		if isDir(rule.Path) {
			m.Source = rule.Path
		}
	default:
		m = Mount{Kind: Bind, Source: rule.Path, Writable: rule.Access == policy.Write, Bystander: pl.bystanders[rule.Path]}
		if rule.Source != "" {
			m.Source = rule.Source
		}
	}
	m.Target = rule.Path
	if inOverlay { // Or making the mountpoint would count as the task's own write.
		around.addEntry(m.Target, m.pointMode(), nil)
	}
	pl.mounts = append(pl.mounts, m)
}

// repeatRemovals takes out of each overlay what setup took out of its own.
func (pl *planner) repeatRemovals() {
	for _, path := range pl.host.Removed {
		around := pl.around(path)
		isOwn := pl.rules.At(path).Access == policy.Own
		if isOwn && around != nil && around.Kind == Overlay && isDir(filepath.Dir(path)) {
			around.addEntry(filepath.Clean(path), whiteout, nil)
		}
	}
}

// cover returns what hides a path, unless there is nothing to hide.
func (pl *planner) cover(path string, hasRulesBelow bool) (_ Mount, needed bool) {
	inCheckout := pl.rules.At(filepath.Dir(path)).Source != ""
	info, err := os.Lstat(path)
	switch {
	case hasRulesBelow && inCheckout: // Heddle's state lies in the user's project.
		return Mount{Kind: Memory, Entries: []Entry{{Path: ".gitignore", Mode: 0o644, Content: []byte("*\n")}}}, true
	case hasRulesBelow:
		return Mount{Kind: Memory}, true
	case err != nil || !pl.rules.At(filepath.Dir(path)).ShowsHost():
		return Mount{}, false
	case info.IsDir():
		return Mount{Kind: Memory}, true
	}
	return Mount{Kind: Barrier}, true
}

// around returns the mount in which path lies, or nil.
func (pl *planner) around(path string) *Mount {
	for i, m := range slices.Backward(pl.mounts) {
		if policy.Within(path, m.Target) {
			return &pl.mounts[i]
		}
	}
	return nil
}

// pointMode is the mode of what m can be mounted on.
func (m *Mount) pointMode() fs.FileMode {
	if m.Kind == File || m.Kind == Barrier || m.Kind == Bind && !isDir(m.Source) {
		return 0o600
	}
	return fs.ModeDir | 0o755
}

// addEntry adds one for an absolute path, unless there is one, after those for its folders.
func (m *Mount) addEntry(path string, mode fs.FileMode, content []byte) {
	relative := strings.TrimPrefix(strings.TrimPrefix(path, m.Target), "/")
	if relative == "" || slices.ContainsFunc(m.Entries, func(e Entry) bool { return e.Path == relative }) {
		return
	}
	folderMode := fs.ModeDir | 0o755
	if info, err := os.Lstat(filepath.Dir(path)); err == nil && info.IsDir() {
		folderMode = info.Mode() // An overlay shows that of its topmost layer.
	}
	m.addEntry(filepath.Dir(path), folderMode, nil)
	m.Entries = append(m.Entries, Entry{Path: relative, Mode: mode, Content: content})
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
