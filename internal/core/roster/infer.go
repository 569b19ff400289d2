package roster

import (
	_ "embed"
	"encoding/csv"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Traits are what a model's id implies.
type Traits struct {
	Tier      heddlev1.ModelTier
	Cost      heddlev1.CostClass
	Strengths []string
}

type family struct {
	name string
	Traits
}

//go:embed families.csv
var familyTable string

// rowsOf reads an embedded table, which a test holds to its format.
func rowsOf(table string) [][]string {
	reader := csv.NewReader(strings.NewReader(table))
	reader.Comment = '#'
	rows, _ := reader.ReadAll()
	return rows
}

var families = sync.OnceValue(func() (all []family) {
	for _, row := range rowsOf(familyTable) {
		tier, _ := words.Parse[heddlev1.ModelTier](row[1])
		cost, _ := words.Parse[heddlev1.CostClass](row[2])
		all = append(all, family{row[0], Traits{tier, cost, strings.Fields(row[3])}})
	}
	return all
})

// Infer returns the traits of a model at an address, which may be empty.
func Infer(model, baseURL string) Traits {
	traits := Traits{Tier: heddlev1.ModelTier_MODEL_TIER_GENERALIST}
	// The maker's name before a slash counts only where the rest says nothing.
	for _, id := range []string{lastSegment(model), model} {
		isNamed := func(f family) bool { return f.isNamedBy(strings.ToLower(id)) }
		if i := slices.IndexFunc(families(), isNamed); i >= 0 {
			traits = families()[i].sized(id)
			break
		}
	}
	if isLoopback(baseURL) && !LooksLikeGateway(model, baseURL) {
		traits.Cost = heddlev1.CostClass_COST_CLASS_FREE_LOCAL
	}
	traits.Strengths = slices.Clone(traits.Strengths)
	return traits
}

// isOSeries reports whether the family is o1 or its like.
func (f family) isOSeries() bool { return len(f.name) == 2 && f.name[0] == 'o' }

func (f family) isNamedBy(id string) bool {
	// Such a short name turns up inside others, so it must come first.
	return namesFamily(id, f.name) && (!f.isOSeries() || strings.HasPrefix(strings.TrimPrefix(id, "ft:"), f.name))
}

// smallSizes are the words for a family's lesser models, with the highest tier that such a one has.
var smallSizes = map[string]heddlev1.ModelTier{
	"nano": heddlev1.ModelTier_MODEL_TIER_BUDGET, "lite": heddlev1.ModelTier_MODEL_TIER_BUDGET,
	"mini": heddlev1.ModelTier_MODEL_TIER_GENERALIST, "flash": heddlev1.ModelTier_MODEL_TIER_GENERALIST,
}

// sized returns the traits of one model of the family. The o-series reasons at every size.
func (f family) sized(id string) Traits {
	traits := f.Traits
	for _, word := range Words(id) {
		if tier, isSmall := smallSizes[word]; isSmall && tier < traits.Tier && !f.isOSeries() {
			traits.Tier = tier
			traits.Cost = heddlev1.CostClass_COST_CLASS_PAID_CLOUD
			traits.Strengths = append([]string{"fast"}, Lacks([]string{"fast", "reasoning-heavy"}, traits.Strengths)...)
		}
	}
	return traits
}

// namesFamily matches on whole tokens. A run of letters and a run of digits are
// tokens of their own, so "qwen3" and "gpt-4o" name their families.
func namesFamily(id, name string) bool {
	last := rune(name[len(name)-1])
	for from := 0; ; from++ {
		i := strings.Index(id[from:], name)
		if i < 0 {
			return false
		}
		from += i
		before, after := rune((" " + id)[from]), rune((id + " ")[from+len(name)])
		if !isWordPart(before) && (!isWordPart(after) || unicode.IsDigit(after) != unicode.IsDigit(last)) {
			return true
		}
	}
}

// isLoopback reports whether an address leads to the machine that calls it.
func isLoopback(baseURL string) bool {
	parsed, err := url.Parse(baseURL)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(parsed.Hostname())
	return err == nil && (address.IsLoopback() || address.IsUnspecified()) ||
		strings.EqualFold(parsed.Hostname(), "localhost")
}
