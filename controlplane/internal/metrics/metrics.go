// Package metrics owns what a controller tells Prometheus. No label holds an id
// or a user's text, so the number of series is fixed.
package metrics

import (
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Metrics is safe for concurrent use. A nil one counts nothing.
type Metrics struct {
	registry               *prometheus.Registry
	dispatch, commit       prometheus.Histogram
	attempts, runs, tokens *prometheus.CounterVec
	cost, undelivered      prometheus.Counter
}

// New returns metrics whose gauges come from census. That reports false on a
// controller that is not in charge.
func New(census func() (ledger.Census, bool)) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(gauges(census), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	create := promauto.With(registry)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := create.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value) // So that the first one counted shows as a rise.
		}
		return vector
	}
	return &Metrics{
		registry: registry,
		dispatch: create.NewHistogram(prometheus.HistogramOpts{
			Name:    "heddle_dispatch_delay_seconds",
			Help:    "From a task's being ready to its lease on a runner.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 12),
		}),
		commit: create.NewHistogram(prometheus.HistogramOpts{
			Name:    "heddle_commit_seconds",
			Help:    "How long it takes to make a change durable.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 14),
		}),
		attempts: counter("heddle_attempts_total", "Attempts that have ended.", "result", "succeeded",
			"failed", "timed_out", "cancelled", "lost"),
		runs: counter("heddle_runs_total", "Runs that have ended.", "state", "succeeded", "failed", "cancelled"),
		tokens: counter("heddle_tokens_total", "Tokens that ended attempts have used. Input includes cached.",
			"kind", "input", "output", "cached"),
		cost: create.NewCounter(prometheus.CounterOpts{
			Name: "heddle_cost_usd_total", Help: "What ended attempts have cost, where the price is known.",
		}),
		undelivered: create.NewCounter(prometheus.CounterOpts{
			Name: "heddle_webhook_failures_total", Help: "Posts to the webhook that failed.",
		}),
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// Committed counts one commit.
func (m *Metrics) Committed(took time.Duration) {
	if m != nil {
		m.commit.Observe(took.Seconds())
	}
}

// Undelivered counts one failed post.
func (m *Metrics) Undelivered() {
	if m != nil {
		m.undelivered.Inc()
	}
}

// Observe counts what has been committed.
func (m *Metrics) Observe(output ledger.Output) {
	if m == nil {
		return
	}
	for _, lease := range output.Granted {
		m.dispatch.Observe(lease.Delay.Seconds())
	}
	for _, ended := range output.Ended {
		if ended.Result() == "" {
			continue
		}
		m.attempts.WithLabelValues(ended.Result()).Inc()
		// A counter panics at a negative number, and these are a runner's word.
		used := ended.Attempt.GetUsage()
		m.tokens.WithLabelValues("input").Add(float64(max(0, used.GetInputTokens())))
		m.tokens.WithLabelValues("output").Add(float64(max(0, used.GetOutputTokens())))
		m.tokens.WithLabelValues("cached").Add(float64(max(0, used.GetCachedTokens())))
		if cost := used.GetCostUsd(); cost > 0 {
			m.cost.Add(cost)
		}
	}
	for _, run := range output.Finished {
		m.runs.WithLabelValues(words.Of(run.GetState())).Inc()
	}
}

// gauges are read from the ledger at each scrape.
type gauges func() (ledger.Census, bool)

func (g gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue,
			float64(value))
	}
	const leaderHelp = "1 on the controller that is in charge, which alone has the other gauges."
	census, inCharge := g()
	if !inCharge {
		gauge("heddle_leader", leaderHelp, 0, nil)
		return
	}
	gauge("heddle_leader", leaderHelp, 1, nil)
	gauge("heddle_runs_running", "Runs that have not ended.", census.Runs, nil)
	for _, reason := range words.All[heddlev1.WaitKind]() {
		kind, _ := words.Parse[heddlev1.WaitKind](reason)
		gauge("heddle_tasks_waiting", "The queue's depth.", census.Waiting[kind], prometheus.Labels{
			"reason": strings.ReplaceAll(reason, "-", "_"),
		})
	}
	gauge("heddle_slots", "The slots of the runners that are online and take work.", census.Slots, nil)
	gauge("heddle_slots_busy", "Attempts that hold a lease.", census.Running, nil)
	gauge("heddle_runners", "Runners on record.", census.Online, prometheus.Labels{"state": "online"})
	gauge("heddle_runners", "Runners on record.", census.Offline, prometheus.Labels{"state": "offline"})
	gauge("heddle_claims_quarantined", "Claims that wait for a runner's or an operator's word.", census.Quarantined, nil)
}
