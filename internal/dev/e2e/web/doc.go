// Package web drives the real binary's page in headless Chromium. Its tests have
// the build tag web, and `make test-web` runs them.
package web
