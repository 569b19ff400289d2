package routing

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	fast     = heddlev1.Tier_TIER_FAST
	balanced = heddlev1.Tier_TIER_BALANCED
	deep     = heddlev1.Tier_TIER_DEEP
)

func TestTierBoundaries(t *testing.T) {
	for numbers, want := range map[[3]uint32]heddlev1.Tier{
		{0, 0, 0}: fast, {2, 4, 1}: fast,
		{3, 4, 1}: balanced, {2, 5, 1}: balanced, {2, 4, 2}: balanced, {5, 7, 2}: balanced,
		{6, 0, 0}: deep, {0, 8, 0}: deep, {0, 0, 3}: deep,
	} {
		if got := tierOf(&heddlev1.Complexity{Points: numbers[0], Criteria: numbers[1], Depth: numbers[2]}); got != want {
			t.Errorf("%v: got %v, want %v", numbers, got, want)
		}
	}
}

func TestMissingNumbersAreDerivedAndMarked(t *testing.T) {
	task := &heddlev1.TaskSpec{
		Work:   &heddlev1.TaskSpec_Prompt{Prompt: strings.Repeat("word ", 200) + "\n- one\n  2) two\n-not one\n1.5 is a number"},
		Writes: []string{"a", "b", "c"}, Verify: "make",
	}
	show := func(c *heddlev1.Complexity) string { return fmt.Sprint(c.Points, c.Criteria, c.Depth, c.Derived) }
	if got := show(Stated{}.complete(task, 2)); got != "4 3 2 [points criteria depth]" {
		t.Error(got)
	}
	if got := show(Stated{Criteria: new(uint32(0))}.complete(&heddlev1.TaskSpec{Writes: []string{"."}}, 0)); got != "3 0 0 [points depth]" {
		t.Error(got)
	}
}

func TestDecide(t *testing.T) {
	bounded := &profile.Profile{Tier: deep, Floor: balanced, Ceiling: balanced, Shared: &heddlev1.Profile{
		Aliases: map[string]string{"short": "a/long"}, Tiers: map[string]string{"balanced": "a/mid"},
	}}
	plain, pinned := &profile.Role{Model: "short"}, &profile.Role{Model: "short", Pin: "a/pin"}
	for _, tc := range []struct {
		mode        heddlev1.RoutingMode
		role        *profile.Role
		tier        heddlev1.Tier
		own, launch string
		want        string
	}{
		{pin, plain, fast, "", "", "deep/short => deep/short pinned"},
		{pin, pinned, fast, "", "", "deep/a/pin => deep/a/pin pinned"},
		{pin, &profile.Role{}, fast, "", "", "deep/ => deep/"},
		{pin, nil, fast, "", "", "unspecified/ => unspecified/"},
		{pin, pinned, fast, "a/own", "", "deep/a/own => deep/a/own pinned, reserved"},
		{pin, plain, fast, "", "a/cli", "deep/short launch_command(short, a/cli) => deep/a/cli pinned"},
		{pin, plain, fast, "", "a/long", "deep/short => deep/a/long pinned"},
		{auto, plain, fast, "", "", "fast/ => fast/"},
		{auto, pinned, deep, "", "", "deep/ => deep/, reserved"},
		{auto, plain, fast, "a/own", "", "fast/a/own pin(fast, a/own) => fast/a/own pinned"},
		{auto, plain, fast, "", "a/cli", "fast/ launch_command(fast, a/cli) => fast/a/cli"},
		{hybrid, plain, balanced, "", "", "balanced/ => balanced/"},
		{hybrid, plain, fast, "", "", "fast/ floor(fast, balanced) => balanced/"},
		{hybrid, pinned, deep, "", "", "deep/ pin(deep, a/pin) => deep/a/pin pinned"},
		{hybrid, &profile.Role{Pin: "a/mid"}, balanced, "", "", "balanced/ => balanced/a/mid pinned"},
		{hybrid, pinned, fast, "", "a/cli", "refused"},
		{pin, plain, fast, "a/own", "a/cli", "refused"},
	} {
		route, reservations, err := Decide(Input{
			Mode: tc.mode, Profile: bounded, Role: tc.role, Task: &heddlev1.TaskSpec{Model: tc.own}, LaunchModel: tc.launch, Stated: Stated{Tier: tc.tier},
		})
		show := func(c *heddlev1.ModelChoice) string { return words.Of(c.Tier) + "/" + c.Model }
		got := show(route.Record.Requested)
		for _, a := range route.Record.Adjustments {
			got += fmt.Sprintf(" %s(%s, %s)", a.Kind, a.From, a.To)
		}
		if got += " => " + show(route.Choice); route.Pinned {
			got += " pinned"
		}
		if len(reservations) > 0 {
			got += ", reserved"
		}
		if err != nil {
			got = "refused"
		}
		if got != tc.want || (route.Record.Complexity == nil) != (tc.mode == pin) {
			t.Errorf("%+v:\ngot %s from %v", tc, got, route.Record.Complexity)
		}
	}
}

func TestALaunchCommandsModelCannotServeAPanelOrAFallback(t *testing.T) {
	for _, task := range []*heddlev1.TaskSpec{{Panel: []string{"a/b"}}, {Fallback: []string{"a/b"}}} {
		if _, _, err := Decide(Input{Mode: pin, Profile: profile.Default(), Task: task, LaunchModel: "a/cli"}); err == nil {
			t.Errorf("%v was accepted", task)
		}
	}
}
