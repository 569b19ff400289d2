package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// readRouting reads the mode and the profile. A profile that cannot be read
// leaves c.profile nil.
func (c *compiler) readRouting(top *reader) {
	mode, _ := parsed(top, "routing", parseRouting)
	c.mode = cmp.Or(c.opts.Routing, mode, heddlev1.RoutingMode_ROUTING_MODE_PIN)

	var root *yamlfile.Node
	var key string
	c.profileReport = c.report
	switch n := top.own("profile"); {
	case c.opts.Profile != "":
		root, key = c.loadProfile(c.opts.Profile, false, 0)
	case n == nil || n.Kind != yamlfile.Scalar && len(n.Fields)+len(n.Items) == 0:
		c.profile = profile.Default()
	case n.Kind != yamlfile.Scalar:
		root = n
	default:
		if path, ok := top.textOf("profile", n); ok {
			root, key = c.loadProfile(path, true, n.Line)
		}
	}
	if root == nil {
		return
	}
	warnings := &textfile.Report{File: c.profileReport.File}
	c.profile = profile.Read(root, key, c.opts.Tools, c.profileReport, warnings)
	if c.profile != nil {
		c.plan.Profile = c.profile.Shared
	}
	c.profileWarnings = warnings.Faults()
}

func parseRouting(text string) (heddlev1.RoutingMode, error) {
	mode, err := words.Parse[heddlev1.RoutingMode](text)
	if err != nil {
		return 0, fmt.Errorf("must be pin, auto or hybrid, not %.40q", text)
	}
	return mode, nil
}

// loadProfile reads "FILE" or "FILE#KEY", which the plan names at line if it is declared there.
func (c *compiler) loadProfile(path string, declared bool, line int) (root *yamlfile.Node, key string) {
	if i := strings.LastIndex(path, "#"); i > 0 && !strings.Contains(path[i:], "/") {
		path, key = path[:i], path[i+1:]
	}
	if path == "" || c.opts.ReadProfile == nil {
		c.report.Addf(line, "profile names no file that can be read here: give its path, or write it inline")
		return nil, ""
	}
	file, data, err := c.opts.ReadProfile(path, declared)
	if err != nil {
		c.report.Addf(line, "%v", err)
		return nil, ""
	}
	c.profileReport = &textfile.Report{File: file}
	return yamlfile.Read(data, c.profileReport), key
}
