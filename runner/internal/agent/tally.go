package agent

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A server names its model as it likes, and a report must stay small.
const (
	maxModels     = 16
	maxModelBytes = 200
)

// perModel is usage by the name of its model, which is empty where that is not known.
type perModel map[string]*heddlev1.Usage

func (p perModel) add(model string, used *heddlev1.Usage) {
	model = plain.Shorten(strings.ToValidUTF8(model, "\uFFFD"), maxModelBytes)
	if p[model] == nil && len(p) >= maxModels {
		model = ""
	}
	if used != nil {
		p[model] = usage.Sum(p[model], used)
	}
}

// priceRest shares out among the models that have no price what the others leave of a total cost.
func (p perModel) priceRest(total float64) {
	var tokens int64
	for _, used := range p {
		if usage.Unpriced(used) {
			tokens += usage.Tokens(used)
		}
		total -= used.GetCostUsd()
	}
	for _, used := range p {
		if usage.Unpriced(used) {
			used.CostUsd = new(max(total, 0) * float64(usage.Tokens(used)) / float64(tokens))
		}
	}
}

// Tally is what all the launches of an attempt have used, by model. The zero value is ready for use.
type Tally struct {
	mu       sync.Mutex
	launches []perModel
}

// open returns the number of one more launch.
func (t *Tally) open() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.launches = append(t.launches, nil)
	return len(t.launches) - 1
}

func (t *Tally) set(launch int, used perModel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.launches[launch] = used
}

// Models lists the sums by name.
func (t *Tally) Models() (models []*heddlev1.ModelUsage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sums := perModel{}
	for _, launch := range t.launches {
		for _, model := range slices.Sorted(maps.Keys(launch)) {
			sums.add(model, launch[model])
		}
	}
	for _, model := range slices.Sorted(maps.Keys(sums)) {
		models = append(models, &heddlev1.ModelUsage{Model: model, Usage: sums[model]})
	}
	return models
}
