// Package profile owns the routing profile, in SkillWeave's format: which tool
// and model each role uses, and what it may do. It does no I/O.
package profile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// These limits hold for a plan's own values too.
const (
	MaxRetries   = 100
	MaxDuration  = 365 * 24 * time.Hour
	MaxNameBytes = 256
)

// maxSharedBytes bounds the part of a profile that travels with every lease.
const maxSharedBytes = 64 << 10

// Profile is a profile as it was read.
type Profile struct {
	// Shared is the part that hosts need. It is nil for Default.
	Shared *heddlev1.Profile
	Tier   heddlev1.Tier
	// Floor and Ceiling are unspecified where there is no bound.
	Floor, Ceiling heddlev1.Tier
	// Roles are by their names in lower case.
	Roles  map[string]*Role
	Limits Limits
}

// Role is a kind of work, with the means to do it.
type Role struct {
	Name       string
	Model, Pin string
	// Tool is empty for a role that runs in place.
	Tool string
	// Launch is the launch_command and its args, as words.
	Launch []string
	// LaunchLine is where Launch stands in the profile's file.
	LaunchLine         int
	MayWrite, MayJudge bool
}

// Limits apply to each agent that does not set its own.
type Limits struct {
	// Timeout is zero if none is given.
	Timeout time.Duration
	// MaxRetries is nil if none is given, and zero unless OnFailure is Retry.
	MaxRetries *uint32
	OnFailure  OnFailure
}

// OnFailure is what follows an agent's failure.
type OnFailure int

const (
	// Retry tries again, up to MaxRetries times.
	Retry OnFailure = iota
	// Skip lets the graph go on, though never past a gate.
	Skip
	// Abort stops the run.
	Abort
)

// Default returns what a plan without a profile has: the roles that always exist.
func Default() *Profile {
	p := &Profile{Tier: heddlev1.Tier_TIER_BALANCED, Roles: map[string]*Role{}}
	for _, name := range []string{"ops", "worker", "reviewer", "observer", "chairman"} {
		p.Roles[name] = &Role{Name: name, MayWrite: name == "ops" || name == "worker", MayJudge: name == "reviewer"}
	}
	return p
}

// CheckName accepts what can stand in one line of a table.
func CheckName(name string) error {
	switch {
	case strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("must be one line, with no control characters")
	case len(name) > MaxNameBytes:
		return fmt.Errorf("is longer than the limit of %d bytes", MaxNameBytes)
	case !utf8.ValidString(name):
		return errors.New("is not UTF-8")
	}
	return nil
}

// CheckModel accepts what can be given to a tool as a model's name.
func CheckModel(model string) error {
	if strings.HasPrefix(model, "-") {
		return errors.New(`must not start with "-", which a tool would read as an option`)
	}
	return CheckName(model)
}

// CheckShared holds the part of a profile that hosts need to the rules that
// Read applies, whoever made it.
func CheckShared(p *heddlev1.Profile) error {
	if proto.Size(p) > maxSharedBytes {
		return fmt.Errorf("has more than the limit of %d KiB in aliases and tiers", maxSharedBytes>>10)
	}
	if err := CheckName(p.GetName()); err != nil {
		return fmt.Errorf("has a name that %w", err)
	}
	for _, byTier := range []map[string]string{p.GetTiers(), p.GetGatewayModes()} {
		for tier := range byTier {
			if !slices.Contains(words.All[heddlev1.Tier](), tier) {
				return fmt.Errorf("names the unknown tier %.40q", tier)
			}
		}
	}
	for _, models := range []map[string]string{p.GetAliases(), p.GetTiers(), p.GetGatewayModes()} {
		for _, key := range slices.Sorted(maps.Keys(models)) {
			if err := errors.Join(CheckName(key), CheckModel(models[key])); err != nil {
				return fmt.Errorf("has an entry %.80q that %w", key, err)
			}
		}
	}
	return nil
}

// ParseTier reads a tier's word.
func ParseTier(text string) (heddlev1.Tier, error) {
	tier, err := words.Parse[heddlev1.Tier](text)
	if err != nil {
		return 0, fmt.Errorf("must be fast, balanced or deep, not %.40q", text)
	}
	return tier, nil
}
