package adapter

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/heddle-run/heddle/internal/core/price"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has claude and codex tell of each call that passes no relay. They do that as
// OpenTelemetry log records, which here go no further than the runner.

// exportEvery is in milliseconds.
const exportEvery = "50"

// record has the attributes of one log record.
type record map[string]string

func (r record) number(name string) float64 {
	number, _ := strconv.ParseFloat(r[name], 64)
	if number >= 0 && number < 1<<53 {
		return number
	}
	return 0
}

func (r record) count(name string) int64 { return int64(r.number(name)) }

// recordReader takes OTLP's logs as JSON.
type recordReader func(record)

func (read recordReader) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	var export struct {
		ResourceLogs []struct {
			ScopeLogs []struct {
				LogRecords []struct {
					Attributes []struct {
						Key string
						// Value has one member, which is named after its type.
						Value map[string]any
					}
				}
			}
		}
	}
	if err := json.NewDecoder(io.LimitReader(call.Body, maxEvent)).Decode(&export); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, resource := range export.ResourceLogs {
		for _, scope := range resource.ScopeLogs {
			for _, entry := range scope.LogRecords {
				r := record{}
				for _, attribute := range entry.Attributes {
					for _, value := range attribute.Value {
						r[attribute.Key] = fmt.Sprint(value)
					}
				}
				read(r)
			}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, "{}") // The tool may be gone.
}

func ownTelemetry(tool, setting string) string {
	return fmt.Sprintf("%s tells of its calls only through its telemetry, which %s sends elsewhere; "+
		"remove that on the runner, or use a producer", tool, setting)
}

// claudeBilling returns the variables with which the tool tells of its calls.
func (r Request) claudeBilling(access Access, count *tally) (_ Billing, env []string, _ error) {
	const enable = "CLAUDE_CODE_ENABLE_TELEMETRY"
	if r.Producer != nil {
		return Billing{}, nil, nil
	}
	billing := Billing{Direct: !access.relayed}
	if readClaudeUser(r).setting(enable) != "" {
		if billing.Direct {
			billing.Uncounted = ownTelemetry("claude", enable)
		}
		return billing, nil, nil
	}
	url, err := r.Keys.Listen(recordReader(func(call record) {
		if call["event.name"] != "api_request" {
			return
		}
		used := claudeTokens{
			Input: call.count("input_tokens"), Output: call.count("output_tokens"),
			CacheRead: call.count("cache_read_tokens"), CacheWrite: call.count("cache_creation_tokens"),
		}.usage()
		used.CostUsd = price.CostWithLongCache(price.Find("", call["model"]).Price, used,
			call.count("cache_creation_1h_tokens"))
		// It knows its maker's newest models, and guesses at any other's.
		if used.CostUsd == nil && price.IsHosted(call["model"]) {
			used.CostUsd = new(call.number("cost_usd"))
		}
		count.addCall(used)
	}))
	if url == "" {
		return billing, nil, err
	}
	billing.KnowsPrices = true
	return billing, []string{
		enable + "=1", "OTEL_LOGS_EXPORTER=otlp", "OTEL_METRICS_EXPORTER=none", "OTEL_TRACES_EXPORTER=none",
		"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=" + url,
		"OTEL_LOGS_EXPORT_INTERVAL=" + exportEvery,
	}, nil
}

// codexBilling is claudeBilling for codex, and adds to its arguments.
func (r Request) codexBilling(access Access, args *commandLine, count *tally) (_ Billing, env []string, _ error) {
	if r.Producer != nil || access.relayed {
		return Billing{}, nil, nil
	}
	config := readCodexConfig(r, *args)
	billing := Billing{Direct: true, Model: valueAt[string](config, "model")}
	if model, given := args.value("-m", "--model"); given {
		billing.Model = model
	}
	if args.has("--oss") || codexLocalPorts[valueAt[string](config, "model_provider")] != "" {
		billing.Prices = map[string]*heddlev1.Price{billing.Model: {}}
	}
	if config.get("otel", "exporter") != nil && valueAt[string](config, "otel", "exporter") != "none" {
		billing.Uncounted = ownTelemetry("codex", "otel.exporter in its config")
		return billing, nil, nil
	}
	url, err := r.Keys.Listen(recordReader(func(call record) {
		if call["event.kind"] == "response.completed" && call["input_token_count"] != "" {
			count.addCall(priced(&heddlev1.Usage{
				InputTokens: call.count("input_token_count"), OutputTokens: call.count("output_token_count"),
				CachedTokens: call.count("cached_token_count"), CacheWriteTokens: call.count("cache_write_token_count"),
			}, billing.PriceOf(call["model"]), 0))
		}
	}))
	if url == "" {
		return billing, nil, err
	}
	args.add("-c", fmt.Sprintf(`otel.exporter={otlp-http={endpoint=%s,protocol="json"}}`, quoted(url)))
	return billing, []string{"OTEL_BLRP_SCHEDULE_DELAY=" + exportEvery}, nil
}
