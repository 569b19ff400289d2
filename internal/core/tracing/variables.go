package tracing

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
)

const (
	prefix         = "OTEL_"
	exporterPrefix = "OTEL_EXPORTER_OTLP_"
)

// Variables are a process's OTEL_* variables, by name.
type Variables map[string]string

// VariablesOf picks them from NAME=VALUE entries. One that is empty counts as unset.
func VariablesOf(environment []string) Variables {
	v := Variables{}
	for _, entry := range environment {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) && value != "" {
			v[name] = strings.ToValidUTF8(value, "\uFFFD")
		}
	}
	return v
}

// Exporter returns a setting such as "ENDPOINT": that for traces, or else that for all signals.
func (v Variables) Exporter(setting string) string {
	return strings.TrimSpace(cmp.Or(v[exporterPrefix+"TRACES_"+setting], v[exporterPrefix+setting]))
}

// Wanted reports whether they ask for traces. Unlike a service, a command is not traced until one does.
func (v Variables) Wanted() bool {
	if strings.EqualFold(strings.TrimSpace(v["OTEL_SDK_DISABLED"]), "true") {
		return false
	}
	if exporters := v["OTEL_TRACES_EXPORTER"]; exporters != "" {
		isOTLP := func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), "otlp") }
		return slices.ContainsFunc(strings.Split(exporters, ","), isOTLP)
	}
	return v.Exporter("ENDPOINT") != ""
}

// Digest is the same for two sets that send the same spans to the same place. Credentials
// are no part of it, so it can be stored.
func (v Variables) Digest() string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if !strings.HasSuffix(name, "_HEADERS") {
			entries = append(entries, name+"="+mask.WithoutPasswords(v[name]))
		}
	}
	return hex.EncodeToString(derive(entries...)[:8])
}

// IsCredential reports whether a variable may let its holder in at a collector.
func IsCredential(name, value string) bool {
	if !strings.HasPrefix(name, exporterPrefix) {
		return false
	}
	return strings.HasSuffix(name, "_HEADERS") || strings.HasSuffix(name, "_CLIENT_KEY") ||
		strings.HasSuffix(name, "_CLIENT_CERTIFICATE") || strings.HasSuffix(name, "_ENDPOINT") && strings.Contains(value, "@")
}

// IsFile reports whether a variable holds a path.
func IsFile(name string) bool {
	return strings.HasPrefix(name, exporterPrefix) &&
		(strings.HasSuffix(name, "_CERTIFICATE") || strings.HasSuffix(name, "_CLIENT_KEY"))
}

// Own leaves out whatever is none of OpenTelemetry's, from a set that somebody else has made.
func (v Variables) Own() Variables {
	own := maps.Clone(v)
	maps.DeleteFunc(own, func(name, _ string) bool { return !strings.HasPrefix(name, prefix) })
	return own
}
