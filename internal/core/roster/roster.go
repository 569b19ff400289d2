// Package roster owns what is known about producers: what a valid one is, what
// its model's id implies, and which one a task gets. It does no I/O.
package roster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxProducers keeps the whole roster within one message.
	MaxProducers = 128
	// DefaultCap is how many tasks a producer is given at once.
	DefaultCap = 4
	// maxStrengths bounds those of a producer, and a task's floor.
	maxStrengths = 32

	maxCap           = 10_000
	maxWordBytes     = 64
	maxProducerBytes = 24 << 10
	minContextTokens = 4096
)

// Gap starts the message for a task that needs a producer when there is none at all.
const Gap = "ROSTER_GAP"

// apiPaths are pasted with a base URL. That of chat says nothing: it is in every provider's examples.
var apiPaths = map[string]heddlev1.ModelApi{
	"/chat/completions": heddlev1.ModelApi_MODEL_API_UNSPECIFIED,
	"/responses":        heddlev1.ModelApi_MODEL_API_RESPONSES,
	"/messages":         heddlev1.ModelApi_MODEL_API_MESSAGES,
}

// UsualStrengths are those that inference gives. Others are allowed.
func UsualStrengths() []string {
	return []string{"reasoning-heavy", "long-context", "vision", "structured-output", "code-production",
		"web-search", "fast"}
}

// Complete checks a producer, and returns a copy with all that it leaves out
// inferred. What is listed in its Inferred is inferred again.
func Complete(given *heddlev1.Producer) (*heddlev1.Producer, error) {
	if given == nil {
		return nil, errors.New("no producer was given")
	}
	p := proto.CloneOf(given)
	p.Status = nil
	p.Inferred = nil
	p.Cap = cmp.Or(p.GetCap(), DefaultCap)
	p.BaseUrl = strings.TrimRight(strings.TrimSpace(p.GetBaseUrl()), "/")
	for path, api := range apiPaths {
		if base, found := strings.CutSuffix(p.GetBaseUrl(), path); found {
			p.BaseUrl = base
			p.Api = cmp.Or(p.GetApi(), api)
			break
		}
	}
	traits := Infer(p.GetModel(), p.GetBaseUrl())
	infer := func(field string, unset bool) bool {
		if unset || slices.Contains(given.GetInferred(), field) {
			p.Inferred = append(p.Inferred, field)
			return true
		}
		return false
	}
	if infer("tier", p.GetTier() == heddlev1.ModelTier_MODEL_TIER_UNSPECIFIED) {
		p.Tier = traits.Tier
	}
	if infer("cost", p.GetCost() == heddlev1.CostClass_COST_CLASS_UNSPECIFIED) {
		p.Cost = traits.Cost
	}
	if infer("strengths", len(p.GetStrengths()) == 0) {
		p.Strengths = traits.Strengths
	}
	p.Strengths = Strengths(p.GetStrengths())
	return p, check(p)
}

// DescribeCost gives a producer's class of cost. One that has a price is not called free for being on loopback.
func DescribeCost(p *heddlev1.Producer) string {
	switch price := p.GetPrice(); {
	case p.GetCost() == heddlev1.CostClass_COST_CLASS_FREE_LOCAL && price.GetInput()+price.GetOutput() > 0:
		return "priced"
	case p.GetCost() == heddlev1.CostClass_COST_CLASS_UNSPECIFIED:
		return "unknown"
	}
	return words.Dashed(p.GetCost())
}

// Servers returns the runners that are known to be able to serve a producer.
func Servers(p *heddlev1.Producer) (runners []string) {
	for _, host := range p.GetStatus().GetHosts() {
		if host.GetProblem() == "" && !host.GetChecking() {
			runners = append(runners, host.GetRunner())
		}
	}
	return runners
}

// Strengths returns each strength once, spelled as "long-context" is.
func Strengths(written []string) (strengths []string) {
	for _, text := range written {
		strength := strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
			return r == '_' || r == '-' || unicode.IsSpace(r)
		}), "-")
		// Past the limit they are refused, so there is no need to compare them all.
		if len(strengths) > maxStrengths || !slices.Contains(strengths, strength) {
			strengths = append(strengths, strength)
		}
	}
	return strengths
}

// CheckStrengths refuses what cannot be a list of strengths.
func CheckStrengths(strengths []string) error {
	if len(strengths) > maxStrengths {
		return fmt.Errorf("has more than the limit of %d strengths", maxStrengths)
	}
	for _, strength := range strengths {
		if !isWord(strength) {
			return fmt.Errorf("has %.70q, which is not one strength: list words such as %s",
				strength, strings.Join(UsualStrengths(), ", "))
		}
	}
	return nil
}

func isWord(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return len(text) <= maxWordBytes && isWordPart(first) &&
		!strings.ContainsFunc(text, func(r rune) bool {
			return !isWordPart(r) && !unicode.IsMark(r) && !strings.ContainsRune("._-", r)
		})
}

func isWordPart(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func check(p *heddlev1.Producer) error {
	if !isWord(p.GetName()) {
		return fmt.Errorf("%.80q is not a producer's name: use up to %d letters, digits, dots, _ and -",
			p.GetName(), maxWordBytes)
	}
	_, knownTier := heddlev1.ModelTier_name[int32(p.GetTier())]
	_, knownCost := heddlev1.CostClass_name[int32(p.GetCost())]
	_, knownAPI := heddlev1.ModelApi_name[int32(p.GetApi())]
	badPrice := func(usd float64) bool { return usd < 0 || math.IsNaN(usd) || math.IsInf(usd, 0) }
	err := checkBaseURL(p.GetBaseUrl())
	switch {
	case err != nil:
	case strings.TrimSpace(p.GetModel()) == "":
		err = errors.New("it names no model")
	case profile.CheckModel(p.GetModel()) != nil:
		err = fmt.Errorf("its model %w", profile.CheckModel(p.GetModel()))
	case CheckStrengths(p.GetStrengths()) != nil:
		err = fmt.Errorf("it %w", CheckStrengths(p.GetStrengths()))
	case !knownTier || !knownCost:
		err = fmt.Errorf("its tier must be one of %v, and its cost one of %v",
			words.All[heddlev1.ModelTier](), words.All[heddlev1.CostClass]())
	case !knownAPI:
		err = fmt.Errorf("its API must be one of %v", words.All[heddlev1.ModelApi]())
	case p.GetCap() > maxCap:
		err = fmt.Errorf("its cap is above the limit of %d", maxCap)
	case badPrice(p.GetPrice().GetInput()) || badPrice(p.GetPrice().GetOutput()) ||
		badPrice(p.GetPrice().GetCacheRead()) || badPrice(p.GetPrice().GetCacheWrite()):
		err = errors.New("its price must be zero or more")
	case p.GetContextTokens() != 0 && p.GetContextTokens() < minContextTokens:
		err = fmt.Errorf("its context is counted in tokens, and must have at least %d", minContextTokens)
	case proto.Size(p) > maxProducerBytes:
		err = fmt.Errorf("it is larger than the limit of %d KiB; shorten its identity", maxProducerBytes>>10)
	case p.GetKeyEnv() != "":
		err = CheckKeyEnv(p.GetKeyEnv())
	}
	if err != nil {
		return fmt.Errorf("producer %s: %w", p.GetName(), err)
	}
	return nil
}

// checkBaseURL does not repeat an address that may hold a key.
func checkBaseURL(text string) error {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return errors.New("its base URL must look like https://api.example.com/v1 or http://localhost:11434/v1")
	case parsed.User != nil || strings.ContainsAny(text, "?#{}"):
		return errors.New("its base URL may not hold a login, a query or braces, " +
			"since everyone can read the roster; give a key through --key-env")
	}
	return nil
}

// CheckKeyEnv refuses what cannot name a key's variable. It does not repeat the
// text, which may be the key itself.
func CheckKeyEnv(name string) error {
	const maxName = 48 // Most keys are longer.
	invalid := func(r rune) bool { return r > unicode.MaxASCII || r != '_' && !isWordPart(r) }
	switch {
	case name == "" || len(name) > maxName || unicode.IsDigit(rune(name[0])) || strings.ContainsFunc(name, invalid) ||
		looksLikeKey(name):
		return errors.New("give the name of the key's variable, such as OPENAI_API_KEY, and not the key itself")
	case name == "HEDDLE_TOKEN" || name == "HEDDLE_JOIN" || name == "HOME" || name == "PATH":
		return fmt.Errorf("%s is not a model's key; name another variable", name)
	}
	return nil
}
