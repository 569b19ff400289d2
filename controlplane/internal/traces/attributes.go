package traces

import (
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// attributes are those of a span or a resource.
type attributes []*commonpb.KeyValue

func (a *attributes) add(key string, value *commonpb.AnyValue) {
	*a = append(*a, &commonpb.KeyValue{Key: key, Value: value})
}

// text leaves out a value that is empty.
func (a *attributes) text(key, value string) {
	if value != "" {
		a.add(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}})
	}
}

func (a *attributes) number(key string, value int64) {
	a.add(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: value}})
}

// count leaves out a value that is zero.
func (a *attributes) count(key string, value int64) {
	if value != 0 {
		a.number(key, value)
	}
}

// flag leaves out a value that is false.
func (a *attributes) flag(key string, value bool) {
	if value {
		a.add(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_BoolValue{BoolValue: true}})
	}
}

// The prefixes of tokens. A backend adds up the first, so each token has it on one span only.
const (
	spentHere  = "gen_ai.usage."
	spentBelow = "heddle.usage."
)

// usage adds tokens under a prefix, and their cost, for which the conventions have no name. used may be nil.
func (a *attributes) usage(prefix string, used *heddlev1.Usage) {
	if used == nil {
		return
	}
	a.number(prefix+"input_tokens", used.GetInputTokens())
	a.number(prefix+"output_tokens", used.GetOutputTokens())
	a.count(prefix+"cache_read.input_tokens", used.GetCachedTokens())
	a.count(prefix+"cache_write.input_tokens", used.GetCacheWriteTokens())
	a.flag("heddle.usage.estimated", used.GetEstimated())
	if used.CostUsd != nil {
		a.add("heddle.usage.cost_usd", &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: used.GetCostUsd()}})
	}
}
