// Package tools holds the tests that run the real opencode, kilo, Claude Code
// and Codex against a scripted model. They have the build tag "tools";
// `make test-tools` installs the tools and runs them.
package tools
