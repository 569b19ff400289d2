package acp

import (
	"slices"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/base/lazy"
)

// skillCall matches the titles that agents give a call of the attempt's skill server.
var skillCall = lazy.Regexp(`^(mcp__)?(` + skillserver.Name + `[_./]{1,2})?(search_skills|load_skill|drop_skill)\b`)

// onlyReads reports whether a read-only task may make a call.
func (c *call) onlyReads() bool {
	switch c.kind {
	case sdk.ToolKindRead, sdk.ToolKindSearch, sdk.ToolKindThink:
		return true
	case sdk.ToolKindOther, "":
		return skillCall().MatchString(c.title)
	default:
		return false
	}
}

// decide picks an option that holds for one call. One for always might be saved, or spare the agent
// from asking for what would be refused.
func decide(options []sdk.PermissionOption, allowed bool) (_ sdk.RequestPermissionOutcome, granted bool) {
	ofKind := func(kind sdk.PermissionOptionKind) int {
		return slices.IndexFunc(options, func(option sdk.PermissionOption) bool { return option.Kind == kind })
	}
	if i := ofKind(sdk.PermissionOptionKindAllowOnce); allowed && i >= 0 {
		return sdk.NewRequestPermissionOutcomeSelected(options[i].OptionId), true
	}
	if i := ofKind(sdk.PermissionOptionKindRejectOnce); i >= 0 {
		return sdk.NewRequestPermissionOutcomeSelected(options[i].OptionId), false
	}
	return sdk.NewRequestPermissionOutcomeCancelled(), false
}
