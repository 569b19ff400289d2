// Package mcp owns `heddle mcp`: the client's commands as tools for an agent,
// with results that fit its context and calls that fit its patience.
package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const instructions = "Heddle runs a graph of coding-agent and shell tasks, on this machine or on build machines, " +
	"and hands back one conflict-free change. " +
	"Submit a plan with submit_run, call wait_run until the run has ended, " +
	"do any task that comes back to you with take_task and finish_task, " +
	"and bring the change into the project with apply_run. A run goes on when this server has gone."

const (
	// patience is how long a call may block, since clients give up at 60 seconds.
	patience = 45 * time.Second
	// maxWait leaves some of that for connecting, and for the answer.
	maxWait = 40 * time.Second
)

// Limits are the user's choices, which no call can change.
type Limits struct {
	// Sandbox is the mode of the runs on a laptop.
	Sandbox heddlev1.SandboxMode
	// Allow has the grants of submit.NewAllowance.
	Allow []string
}

type server struct {
	options   caller.Options
	sandbox   heddlev1.SandboxMode
	allowance *submit.Allowance
	sdk       *sdk.Server
	slow      *slowCalls

	mu sync.Mutex
	// leases are the attempts that were taken here and are not yet handed in, oldest first.
	leases []string
}

// Serve answers one client on stdin and stdout until it leaves, or ctx ends.
func Serve(ctx context.Context, options caller.Options, limits Limits) error {
	sandbox, err := submit.SandboxMode(limits.Sandbox)
	if err != nil {
		return err
	}
	allowance, err := submit.NewAllowance(limits.Allow)
	if err != nil {
		return err
	}
	skillDir, remove, err := disk.TempDir()
	if err != nil {
		return err
	}
	defer remove()
	s := &server{
		options: options, sandbox: sandbox, allowance: allowance, slow: newSlowCalls(ctx),
		sdk: sdk.NewServer(&sdk.Implementation{Name: "heddle", Version: options.Version},
			&sdk.ServerOptions{Instructions: instructions}),
	}
	defer s.slow.close()
	s.addPlanTools()
	s.addRunTools()
	s.addResultTools()
	s.addTaskTools()
	s.addTriggerTools()
	s.addSpendingTools()
	s.addSkillTools(skillDir)
	if err := s.sdk.Run(ctx, stdio()); ctx.Err() == nil {
		return err
	}
	return nil // A signal is how many clients say that they have finished.
}

// dial gives each call a connection of its own, so that an idle server keeps no
// laptop's controller alive, and a new login counts at once.
func dial[Out any](s *server, use func(*caller.Conn) (Out, error)) (out Out, err error) {
	conn, err := caller.Locate(s.options)
	if err != nil {
		return out, err
	}
	defer conn.Close()
	return use(conn)
}

// call is one use of a tool.
type call struct {
	conn *caller.Conn
	// client is what the agent tool calls itself.
	client string
}

// text is a result that is shown as it is, and not as JSON.
type text string

// effect says whether a tool changes anything.
type effect int

const (
	readOnly effect = iota
	mutating
	// exclusive is mutating, where two equal calls at once each want a thing of their own.
	exclusive
)

// add registers a tool. One that changes anything is carried through even if it takes longer
// than a call may, and the same call then picks its result up.
func add[In, Out any](
	s *server, name string, e effect, description string, run func(context.Context, call, In) (Out, error),
) {
	tool := &sdk.Tool{Name: name, Description: description, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: e == readOnly}}
	sdk.AddTool(s.sdk, tool, func(ctx context.Context, req *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		var c call
		if hello := req.Session.InitializeParams(); hello != nil && hello.ClientInfo != nil {
			c.client = fmt.Sprintf("%.60s", plain.Line(hello.ClientInfo.Name))
		}
		work := func(ctx context.Context) (*sdk.CallToolResult, error) {
			result, err := dial(s, func(conn *caller.Conn) (*sdk.CallToolResult, error) {
				c.conn = conn
				out, err := run(ctx, c, in)
				if err != nil {
					return nil, err
				}
				return resultOf(out)
			})
			if err != nil {
				return nil, explain(err)
			}
			return result, nil
		}
		if e == readOnly {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			result, err := work(ctx)
			if err != nil && ctx.Err() != nil {
				err = fmt.Errorf("%s got no answer within %v; try again: %w", name, patience, err)
			}
			return result, nil, err
		}
		arguments, err := json.Marshal(in)
		if err != nil {
			return nil, nil, err
		}
		result, err := s.slow.join(ctx, name+string(arguments), e != exclusive, patience, work)
		if result == nil && err == nil {
			result, err = resultOf(pending{
				true, "This is still at work. Call " + name + " again with exactly the same arguments to get its result.",
			})
		}
		return result, nil, err
	})
}

type pending struct {
	Pending bool   `json:"pending"`
	Next    string `json:"next"`
}

func resultOf[Out any](out Out) (*sdk.CallToolResult, error) {
	if shown, ok := any(out).(text); ok {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: string(shown)}}}, nil
	}
	encoded, err := encode(out)
	return &sdk.CallToolResult{
		Content: []sdk.Content{&sdk.TextContent{Text: encoded}}, StructuredContent: json.RawMessage(encoded),
	}, err
}
