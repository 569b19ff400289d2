package roster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/heddle-run/heddle/internal/text/frontmatter"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ErrNotProducer is for an old roster's entry that is sound, but has another job.
var ErrNotProducer = errors.New("not a producer")

// Import reads the files of an old roster, which have no addresses or keys.
type Import struct {
	Providers Providers
	// BaseURL and KeyEnv, where given, hold for every entry.
	BaseURL, KeyEnv string
	Presets         Presets
	// Note, if set, is told of what an entry has that no producer keeps.
	Note func(format string, args ...any)
}

// oldEntry is one file's header.
type oldEntry struct {
	fields frontmatter.Fields
	report *textfile.Report
}

// key returns the spelling that has a value: templates put "default_" first.
func (e oldEntry) key(name string) string {
	for _, key := range []string{name, "default_" + name} {
		n := e.fields.Get(key).Value
		if len(n.Fields) > 0 || n.Kind == yamlfile.List ||
			!slices.Contains([]string{"", "null", "none", "unknown", "~"}, strings.ToLower(n.Text)) {
			return key
		}
	}
	return ""
}

func (e oldEntry) text(name string) string {
	text, err := e.fields.Get(e.key(name)).Value.AsText()
	e.fault(name, err)
	return strings.TrimSpace(text)
}

func (e oldEntry) list(name string) []string {
	items, err := e.fields.List(e.key(name))
	e.fault(name, err)
	return items
}

// count returns 0 for a key that is absent.
func (e oldEntry) count(name string, most uint32) uint32 {
	text := e.text(name)
	n, err := yamlfile.ParseCount(cmp.Or(text, "0"))
	if err != nil || n > most {
		e.fault(name, fmt.Errorf("%.40q is not a whole number up to %d", text, most))
	}
	return n
}

// line returns where a key stands, or the first if it is absent.
func (e oldEntry) line(name string) int {
	return cmp.Or(e.fields.Get(cmp.Or(e.key(name), name)).Line, 1)
}

// fault records err, if any.
func (e oldEntry) fault(name string, err error) {
	if err != nil {
		e.report.Addf(e.line(name), "%s: %v", name, err)
	}
}

func oldEnum[E words.Enum](e oldEntry, name string) (value E) {
	if text := e.text(name); text != "" {
		var err error
		value, err = words.Parse[E](text)
		e.fault(name, err)
	}
	return value
}

// Read returns the producer of one file. Its error is textfile.Faults or ErrNotProducer.
func (in Import) Read(file string, data []byte) (*heddlev1.Producer, error) {
	report := &textfile.Report{File: file}
	f, ok := frontmatter.Split(data, report)
	if ok && !f.HasHeader {
		report.Addf(1, `a roster's file starts with a header between two "---" lines, which names the model`)
	}
	if !f.HasHeader {
		return nil, report.Err()
	}
	e := oldEntry{f.Loose(report, &textfile.Report{}), report} // Its warnings are about prose, which no producer keeps.
	if e.fields == nil && report.Err() != nil {
		return nil, report.Err()
	}
	switch job := strings.ToLower(e.text("tier")); job {
	case "leader", "qc", "coordinator":
		return nil, fmt.Errorf("a %s is %w", job, ErrNotProducer)
	case "", "producer":
	default:
		e.fault("tier", fmt.Errorf("%.40q is not producer, leader, coordinator or qc; a model's tier goes in model_tier", job))
	}
	stem := strings.Join(strings.Fields(strings.TrimSuffix(path.Base(file), path.Ext(file))), "-")
	p := &heddlev1.Producer{
		Name:  norm.NFC.String(cmp.Or(e.text("id"), stem)), // As it would be typed, whatever the disk made of it.
		Model: e.text("model"), Tier: oldEnum[heddlev1.ModelTier](e, "model_tier"),
		Cost:      oldEnum[heddlev1.CostClass](e, "cost_class"),
		Api:       oldEnum[heddlev1.ModelApi](e, "api"),
		Strengths: Strengths(e.list("capability_tags")), Skills: e.list("skills"), Identity: strings.TrimSpace(f.Body),
	}
	e.fault("capability_tags", CheckStrengths(p.GetStrengths()))
	p.Cap = max(1, e.count("capacity_cap", maxCap)) // As Modulatio has it.
	p.ContextTokens = e.count("context_budget", math.MaxInt32)
	if fallbacks := e.list("fallbacks"); len(fallbacks) > 0 && in.Note != nil {
		in.Note("%s:%d: a producer has no fallbacks of its own; name %s in a task's `fallback`",
			file, e.line("fallbacks"), strings.Join(fallbacks, ", "))
	}
	if own, isPreset := in.Presets[p.GetModel()]; isPreset {
		own.describe(p)
	}
	if _, notText := e.fields.Get(e.key("model")).Value.AsText(); notText == nil {
		e.fault("model", in.locate(p))
	}
	if report.Err() != nil {
		return nil, report.Err()
	}
	p, err := Complete(p)
	if err != nil {
		report.Addf(e.line("id"), "%v", err)
		return nil, report.Err()
	}
	return p, nil
}

// locate gives a producer its address and key. The key follows the address and
// never the model, so that none is sent to another provider.
func (in Import) locate(p *heddlev1.Producer) error {
	if p.GetModel() == "" {
		return errors.New(`it is missing: add a line "model: ID"`)
	}
	if own, isPreset := in.Presets[p.GetModel()]; isPreset && in.BaseURL == "" {
		own.Auth.Variable = cmp.Or(in.KeyEnv, own.Auth.Variable)
		return own.locate(p)
	} else if isPreset {
		p.Model = cmp.Or(own.Model, p.GetModel())
	}
	provider := in.Providers.At(in.BaseURL)
	if in.BaseURL == "" {
		var found bool
		provider, p.Model, found = in.Providers.serving(p.GetModel())
		if !found {
			return fmt.Errorf("%.80q does not say who serves it: if it is a preset, name their file with --presets; "+
				"or else import this file with --base-url, and --key-env if it takes a key", p.GetModel())
		}
	} else if serving, id, found := in.Providers.serving(p.GetModel()); found && serving.Name == provider.Name {
		p.Model = id // A provider does not take its own name before an id.
	}
	p.BaseUrl = provider.BaseURL
	p.KeyEnv = cmp.Or(in.KeyEnv, provider.KeyEnv)
	return nil
}
