package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func checkFleet(ctx context.Context, conn *caller.Conn) []Finding {
	runners, runnersErr := fleet.Runners(ctx, conn)
	claims, claimsErr := fleet.Claims(ctx, conn)
	producers, producersErr := producer.ListChecked(ctx, conn)
	if err := errors.Join(runnersErr, claimsErr, producersErr); err != nil {
		return []Finding{
			Controller.problem("cannot read the state of the fleet: "+err.Error(), "check the controller's log"),
		}
	}
	return slices.Concat(checkRunners(runners, conn.Controller()), checkRunnersSandboxes(runners), checkClaims(claims),
		checkProducers(ctx, producers, conn.Keys(), conn.Laptop()))
}

func checkRunners(runners []*heddlev1.Runner, controller *heddlev1.GetControllerResponse) (findings []Finding) {
	var working, offline []string
	for _, r := range runners {
		name := r.GetName()
		deployed := r.GetOnlyRun() == ""
		if !r.GetOnline() {
			if deployed {
				offline = append(offline, name)
			}
			continue
		}
		if r.GetProblem() != "" {
			findings = append(findings,
				Runners.problem(name+" takes no work: "+r.GetProblem(), "put that right on "+name+"; it goes on by itself"))
		} else if deployed {
			working = append(working, name)
		}
		if r.GetVersion() != controller.GetVersion() {
			findings = append(findings, Runners.note(fmt.Sprintf("%s is release %s, and the controller %s",
				name, r.GetVersion(), controller.GetVersion()), "install the same release on both"))
		}
		for _, tool := range r.GetBrokenTools() {
			findings = append(findings,
				Runners.problem(fmt.Sprintf("%s is not offered on %s: %s", tool.GetName(), name, tool.GetProblem()),
					"install what it lacks on "+name+", or show the runner where that is with --tool-path or --find-tools"))
		}
		for _, tool := range r.GetTools() {
			if tool.GetProblem() != "" {
				findings = append(findings,
					Runners.problem(fmt.Sprintf("%s is withdrawn on %s: %s", tool.GetName(), name, tool.GetProblem()),
						"check the tool and its login on "+name+", as the runner's user; it is tried again after a while"))
			}
		}
	}
	const restart = "start `heddle runner` there, or read its log"
	switch {
	case controller.GetLaptop() && offline != nil:
		return append(findings, Runners.problem(plain.Some(offline)+
			" joined this home's controller, which is not deployed now", "start `heddle controller` here"))
	case controller.GetLaptop():
		return findings
	case working == nil:
		findings = append(findings, Runners.problem("no runner is online and able to work", joinAgain))
	default:
		findings = append(findings, Runners.ok("%s at work: %s", words.Count(len(working), "runner"), plain.Some(working)))
	}
	if offline != nil {
		findings = append(findings, Runners.note("offline: "+plain.Some(offline), restart))
	}
	return findings
}

func checkClaims(claims []*heddlev1.Claim) (findings []Finding) {
	for _, c := range claims {
		if c.GetState() == heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
			findings = append(findings, Runners.problem(
				fmt.Sprintf("nothing can write %s, which is in quarantine after task %s: %s",
					plain.Some(c.GetPaths()), c.GetTask(), c.GetReason()),
				fmt.Sprintf("make sure that its processes are gone from %s, then run %s",
					c.GetRunner(), command("heddle", "claims", "release", c.GetId()))))
		}
	}
	return findings
}

func checkProducers(ctx context.Context, producers []*heddlev1.Producer, saved keys.Dir, laptop bool) []Finding {
	if len(producers) == 0 {
		return []Finding{
			Producers.note("there is none, so only tasks with a command or an agent tool can run",
				"add one with `heddle setup`"),
		}
	}
	return inParallel(producers, func(p *heddlev1.Producer) []Finding {
		findings, served := checkHosts(p)
		// A fleet's endpoints are for its runners to reach. This host tries only a
		// key of its own, and what it meets does not stop the fleet.
		if key, err := saved.For(p, host.Name()); err == nil && (laptop || key != "") {
			finding := checkEndpoint(ctx, p, key)
			if !laptop && finding.Level == Problem {
				finding.Level = Note
			}
			findings = append(findings, finding)
		} else if served != nil {
			findings = append(findings, Producers.ok("%s is served by %s", p.GetName(), plain.Some(served)))
		}
		if cooling := p.GetStatus().GetCooling(); cooling != "" {
			findings = append(findings, Producers.note(p.GetName()+" is cooling down after an error: "+cooling,
				"check its key and quota; it is tried again after a while"))
		}
		return findings
	})
}

// checkHosts reports what the hosts that would call a producer say of it.
func checkHosts(p *heddlev1.Producer) (findings []Finding, served []string) {
	served = roster.Servers(p)
	report := Producers.note
	if served == nil {
		report = Producers.problem
	}
	for _, h := range p.GetStatus().GetHosts() {
		if h.GetProblem() != "" {
			findings = append(findings,
				report(fmt.Sprintf("%s cannot be used on %s: %s", p.GetName(), h.GetRunner(), h.GetProblem()),
					"put that right on "+h.GetRunner()+", or run "+command("heddle", "producer", "remove", p.GetName())))
		}
	}
	if findings == nil && served == nil {
		findings = append(findings,
			Producers.note("no runner has tried "+p.GetName()+" yet", "run doctor again once a runner is online"))
	}
	return findings, served
}

// checkEndpoint asks for the list of models, which costs nothing.
func checkEndpoint(ctx context.Context, p *heddlev1.Producer, key string) Finding {
	name := p.GetName()
	url := p.GetBaseUrl()
	again := command("heddle", "producer", "add", name)
	listing, err := chat.ListModels(ctx, chat.EndpointOf(p, key))
	var status int
	var refused bool
	if fault, ok := errors.AsType[*chat.Error](err); ok {
		status, refused = fault.Status, fault.RefusesKey()
	}
	switch {
	case refused && key == "":
		return Producers.problem(fmt.Sprintf("%s: %s wants a key: %v", name, url, err), "repeat "+again+" with --key-env")
	case refused:
		return Producers.problem(fmt.Sprintf("%s: %s refuses the key in %s on %s: %v",
			name, url, p.GetKeyEnv(), host.Name(), err),
			"correct that variable, or unset it and save a key with "+command("heddle", "producer", "key", p.GetKeyEnv()))
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return Producers.note(fmt.Sprintf("%s: %s lists no models, so %s is not confirmed", name, url, p.GetModel()),
			"if its tasks fail, repeat "+again+" with another --base-url; most end in /v1")
	case status == http.StatusBadRequest:
		return Producers.problem(fmt.Sprintf("%s: %s refuses to list its models: %v", name, url, err),
			"repeat "+again+" with the --api that it speaks")
	case err != nil:
		return Producers.problem(fmt.Sprintf("%s: cannot use %s from %s: %v", name, url, host.Name(), err),
			"start that server, or repeat "+again+" with another --base-url")
	case !roster.Lists(listing, p.GetModel()):
		return Producers.note(fmt.Sprintf("%s: %s does not list the model %s, but [%s]", name, url, p.GetModel(),
			plain.Some(listing)), "load the model there, or repeat "+again+" with another --model")
	}
	if window := chat.AskWindow(ctx, chat.EndpointOf(p, key), false); window.Small() {
		return Producers.note(fmt.Sprintf("%s: %s gives %s a window of only %d tokens, which few tasks fit in",
			name, url, p.GetModel(), window.Tokens), "raise "+window.Setting)
	}
	return Producers.ok("%s: %s lists %s", name, url, p.GetModel())
}
