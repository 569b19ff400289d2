package adapter

import (
	"bytes"
	"io"
	"strings"
)

// isPluginLine reports whether a line of stderr is there only because of the usage plugin: one of
// its own, or the tool's warning that npm was kept offline for it. People have no use for either.
func isPluginLine(line []byte) bool {
	keptOffline := bytes.Contains(line, []byte("background dependency install failed")) &&
		bytes.Contains(line, []byte("only-if-cached"))
	return keptOffline || bytes.HasPrefix(line, []byte(usagePrefix))
}

// pluginFilter passes on all lines but the plugin's.
type pluginFilter struct {
	lines
	err error
}

func newPluginFilter(w io.Writer) *pluginFilter {
	f := &pluginFilter{}
	pass := func(text []byte) {
		if f.err == nil {
			_, f.err = w.Write(text)
		}
	}
	f.lines = lines{limit: maxWarning, overlong: pass, line: func(line []byte) {
		if !isPluginLine(line) {
			pass(line)
		}
	}}
	return f
}

func (f *pluginFilter) Write(p []byte) (int, error) {
	n, _ := f.lines.Write(p)
	return n, f.err
}

func (f *pluginFilter) Close() error {
	f.flush()
	return f.err
}

func withoutPluginLines(stderr string) string {
	var kept strings.Builder
	for line := range strings.Lines(stderr) {
		if !isPluginLine([]byte(line)) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
