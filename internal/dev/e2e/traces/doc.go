// Package traces tests the traces of real runs against the OpenTelemetry collector's own
// receiver. `make test-traces` builds that, and runs them.
package traces
