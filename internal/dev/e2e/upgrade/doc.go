// Package upgrade tests that today's binary goes on with what the released one
// left. It builds that from the repository's history.
package upgrade
