package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var topKeys = []string{"name", "tier", "floor_tier", "ceiling_tier", "metadata", "roles", "limits", "aliases", "tiers",
	"gateway_modes"}

type reader struct {
	tools            launch.Dialects
	faults, warnings *textfile.Report
}

// Read returns the profile in root, which is one profile or a map of them; key
// picks one. A profile with faults is returned as far as it could be read, so
// that the plan can be checked too. It is nil if there is none to go on with.
func Read(root *yamlfile.Node, key string, tools launch.Dialects, faults, warnings *textfile.Report) *Profile {
	r := &reader{tools: tools, faults: faults, warnings: warnings}
	fields, err := root.AsKeywords(faults)
	if err != nil {
		faults.Addf(root.Line, "a profile %v", err)
		return nil
	}
	top := section{reader: r, fields: fields}
	if !top.isProfile() {
		picked, ok := top.pick(root.Line, key)
		if !ok {
			return nil
		}
		return section{reader: r, fields: top.enter(picked).fields}.profile(picked.Line, picked.Typed())
	}
	p := top.profile(root.Line, "")
	if key != "" && !strings.EqualFold(key, p.Shared.GetName()) {
		faults.Addf(root.Line, "the file holds only the profile %q: remove #%s", p.Shared.GetName(), label(key))
	}
	return p
}

// isProfile tells a profile, even one that lacks its name, from a map of profiles.
func (s section) isProfile() bool {
	if name := s.get("name").Value; name != nil && name.Kind == yamlfile.Scalar {
		return true
	}
	return !slices.ContainsFunc(s.fields, func(f yamlfile.Field) bool {
		return f.Value.Kind == yamlfile.Map && !slices.Contains(topKeys, f.Key) && !f.IsAside()
	}) || s.get("roles").Value != nil
}

func (s section) pick(line int, key string) (picked yamlfile.Field, ok bool) {
	const longestList = 12
	var keys []string
	for _, f := range s.fields {
		if f.Value.Kind != yamlfile.Map {
			continue
		}
		if f.Key == strings.ToLower(key) {
			return f, true
		}
		if !f.IsAside() {
			picked, keys = f, append(keys, label(f.Typed()))
		}
	}
	listed := strings.Join(keys[:min(len(keys), longestList)], ", ")
	switch {
	case key != "":
		s.faults.Addf(line, "there is no profile %q; the file has %s", label(key), listed)
	case len(keys) > 1:
		s.faults.Addf(line, "the file holds %d profiles (%s): pick one, as in %s#%s",
			len(keys), listed, s.faults.File, keys[0])
	default:
		return picked, true
	}
	return picked, false
}

// profile reads one profile. In a map of them, its key can stand in for its name.
func (s section) profile(line int, key string) *Profile {
	s.knowing(topKeys...)
	p := Default()
	p.Shared = &heddlev1.Profile{Name: cmp.Or(s.text(s.get("name"), CheckName), label(key))}
	if name := s.get("name").Value; p.Shared.Name == "" &&
		(name == nil || name.Kind == yamlfile.Scalar && strings.TrimSpace(name.Text) == "") {
		s.faults.Addf(line, "the profile has no name: add one, as in name: nightly")
	}
	if tier, ok := read(s, s.get("tier"), ParseTier); ok {
		p.Tier = tier
	}
	s.bounds(p)
	roles := s.enter(s.get("roles"))
	for _, f := range roles.fields {
		p.Roles[f.Key] = roles.role(f, p.Roles[f.Key])
	}
	s.enter(s.get("limits")).limits(p)
	p.Shared.Aliases = s.models("aliases", func(name string) (string, error) { return name, CheckName(name) })
	p.Shared.Tiers = s.models("tiers", tierWord)
	p.Shared.GatewayModes = s.models("gateway_modes", tierWord)
	if err := CheckShared(p.Shared); err != nil {
		s.faults.Addf(line, "the profile %v", err)
		p.Shared = &heddlev1.Profile{}
	}
	return p
}

func tierWord(text string) (string, error) {
	tier, err := ParseTier(text)
	if err != nil {
		return "", errors.New("is not a tier: use fast, balanced or deep")
	}
	return words.Of(tier), nil
}

// models reads a map whose values are given to a tool or a gateway as models.
func (s section) models(key string, parseKey func(string) (string, error)) map[string]string {
	models, entries := map[string]string{}, s.enter(s.get(key))
	for _, f := range entries.fields {
		if name, err := parseKey(f.Typed()); err != nil {
			entries.fault(f, err)
		} else if models[name] != "" {
			entries.fault(f, fmt.Errorf("names %s again: keep one", name))
		} else if model := entries.text(f, CheckModel); model != "" {
			models[name] = model
		}
	}
	return models
}

func (s section) bounds(p *Profile) {
	metadata := s.enter(s.get("metadata")).knowing("floor_tier", "ceiling_tier")
	bound := func(key string) (heddlev1.Tier, int) {
		inner, _ := read(metadata, metadata.get(key), ParseTier)
		outer, _ := read(s, s.get(key), ParseTier)
		if inner != 0 && outer != 0 && inner != outer {
			s.fault(s.get(key),
				fmt.Errorf("is %s, but metadata.%s is %s: keep one", words.Of(outer), key, words.Of(inner)))
		}
		return cmp.Or(inner, outer), cmp.Or(metadata.get(key).Line, s.get(key).Line)
	}
	var line int
	p.Floor, line = bound("floor_tier")
	p.Ceiling, _ = bound("ceiling_tier")
	if p.Ceiling != 0 && p.Floor > p.Ceiling {
		s.faults.Addf(line, "floor_tier %s is above ceiling_tier %s: swap them, or remove one",
			words.Of(p.Floor), words.Of(p.Ceiling))
	}
}

func (s section) limits(p *Profile) {
	s.knowing("timeout", "max_retries", "on_model_failure", "min_models_required")
	p.Limits.Timeout, _ = read(s, s.get("timeout"), parseTimeout)
	if retries, ok := read(s, s.get("max_retries"), parseRetries); ok {
		p.Limits.MaxRetries = &retries
	}
	p.Limits.OnFailure, _ = read(s, s.get("on_model_failure"), parseOnFailure)
	if p.Limits.OnFailure != Retry {
		p.Limits.MaxRetries = new(uint32(0))
	}
	p.Shared.MinModelsRequired, _ = read(s, s.get("min_models_required"), yamlfile.ParseCount)
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := yamlfile.ParseDuration(text)
	if err == nil && (timeout <= 0 || timeout > MaxDuration) {
		err = fmt.Errorf("must be more than zero, and at most %.0fh", MaxDuration.Hours())
	}
	return timeout, err
}

func parseRetries(text string) (uint32, error) {
	retries, err := yamlfile.ParseCount(text)
	if retries > MaxRetries {
		err = fmt.Errorf("is above the limit of %d", MaxRetries)
	}
	return retries, err
}

func parseOnFailure(text string) (OnFailure, error) {
	policies := map[string]OnFailure{"retry": Retry, "skip": Skip, "abort": Abort}
	policy, ok := policies[strings.ToLower(strings.TrimSpace(text))]
	if !ok {
		return Retry, fmt.Errorf("must be retry, skip or abort, not %.40q", text)
	}
	return policy, nil
}
