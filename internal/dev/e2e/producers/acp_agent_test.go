package producers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const acpArgument = "--be-an-acp-agent"

// becomeACPAgent never returns in a process that was started as one.
func becomeACPAgent() {
	if len(os.Args) < 2 || os.Args[1] != acpArgument {
		return
	}
	fmt.Println("A banner on the wrong stream")
	slog.SetDefault(slog.New(slog.DiscardHandler)) // The library's last line races with the exit.
	agent := &strictAgent{model: "lab/small", ready: make(chan struct{}), cancelled: make(chan struct{})}
	agent.conn = sdk.NewAgentSideConnection(agent, os.Stdout, os.Stdin)
	close(agent.ready)
	<-agent.conn.Done()
	os.Exit(0)
}

// strictAgent refuses a client that breaks the protocol. It takes the steps that its prompt has
// in <<double angles>>.
type strictAgent struct {
	sdk.Agent

	conn             *sdk.AgentSideConnection
	ready, cancelled chan struct{}
	greeted          bool
	servers          []sdk.McpServer
	model            string
	calls            int
}

const session = "the-session"

func (a *strictAgent) Initialize(_ context.Context, r sdk.InitializeRequest) (sdk.InitializeResponse, error) {
	<-a.ready
	a.greeted = true
	if can := r.ClientCapabilities; r.ProtocolVersion != 1 || can.Terminal || can.Fs.ReadTextFile || can.Fs.WriteTextFile {
		return sdk.InitializeResponse{}, fmt.Errorf("the client offers %+v", r)
	}
	return sdk.InitializeResponse{ProtocolVersion: 1, AgentInfo: &sdk.Implementation{Name: "strict", Version: "1.0"}}, nil
}

func (a *strictAgent) NewSession(_ context.Context, r sdk.NewSessionRequest) (sdk.NewSessionResponse, error) {
	if dir, _ := os.Getwd(); !a.greeted || r.Cwd != dir || r.McpServers == nil {
		return sdk.NewSessionResponse{}, fmt.Errorf("in %s, the client asks for %+v", dir, r)
	}
	if os.Getenv("LOGGED_OUT") != "" {
		return sdk.NewSessionResponse{}, sdk.NewAuthRequired(nil)
	}
	a.servers = r.McpServers
	return sdk.NewSessionResponse{SessionId: session, ConfigOptions: a.options()}, nil
}

func (a *strictAgent) options() []sdk.SessionConfigOption {
	if os.Getenv("ONE_MODEL") != "" {
		return nil
	}
	return []sdk.SessionConfigOption{{Select: &sdk.SessionConfigOptionSelect{
		Id: "brain", Name: "Brain", Type: "select", Category: new(sdk.SessionConfigOptionCategoryModel),
		CurrentValue: sdk.SessionConfigValueId(a.model),
		Options: sdk.SessionConfigSelectOptions{Ungrouped: &sdk.SessionConfigSelectOptionsUngrouped{
			{Value: "lab/small", Name: "Small"}, {Value: "lab/large", Name: "Large"},
		}},
	}}}
}

func (a *strictAgent) SetSessionConfigOption(
	_ context.Context, r sdk.SetSessionConfigOptionRequest,
) (sdk.SetSessionConfigOptionResponse, error) {
	if r.ValueId == nil || r.ValueId.ConfigId != "brain" || r.ValueId.SessionId != session {
		return sdk.SetSessionConfigOptionResponse{}, errors.New("no such option")
	}
	a.model = string(r.ValueId.Value)
	return sdk.SetSessionConfigOptionResponse{ConfigOptions: a.options()}, nil
}

func (a *strictAgent) Cancel(_ context.Context, n sdk.CancelNotification) error {
	if n.SessionId == session {
		close(a.cancelled)
	}
	return nil
}

func (a *strictAgent) Prompt(ctx context.Context, r sdk.PromptRequest) (sdk.PromptResponse, error) {
	steps := regexp.MustCompile(`(?s)<<(\w+) ?(.*?)>>`).FindAllStringSubmatch(r.Prompt[0].Text.Text, -1)
	// What comes after the latest "anew" replaces the steps before it.
	for i, step := range slices.Backward(steps) {
		if step[1] == "anew" {
			steps = steps[i+1:]
			break
		}
	}
	for _, step := range steps {
		switch verb, text := step[1], step[2]; verb {
		case "stop":
			return sdk.PromptResponse{StopReason: sdk.StopReason(text)}, nil
		case "diff":
			command := "cat " + regexp.MustCompile(`/[^\s"]*\.diff`).FindString(r.Prompt[0].Text.Text)
			a.run(a.startCall(sdk.ToolKindExecute, command), command)
		case "fail":
			return sdk.PromptResponse{}, sdk.NewInternalError(map[string]string{"details": text})
		case "wait":
			a.tell(sdk.StartToolCall("wait", "waiting", sdk.WithStartStatus(sdk.ToolCallStatusInProgress)))
			<-a.cancelled
			a.tell(sdk.UpdateAgentMessageText("the agent has stopped"))
			return sdk.PromptResponse{StopReason: sdk.StopReasonCancelled}, nil
		default:
			if err := a.take(ctx, verb, text); err != nil {
				return sdk.PromptResponse{}, err
			}
		}
	}
	return sdk.PromptResponse{
		StopReason: sdk.StopReasonEndTurn, Usage: &sdk.Usage{InputTokens: 70, OutputTokens: 7, TotalTokens: 77},
	}, nil
}

func (a *strictAgent) take(ctx context.Context, verb, text string) error {
	switch verb {
	case "say":
		for _, letter := range strings.ReplaceAll(os.ExpandEnv(text), "|", "\n") {
			a.tell(sdk.UpdateAgentMessageText(string(letter)))
		}
	case "model":
		a.tell(sdk.UpdateAgentMessageText("I am " + a.model))
	case "flood":
		fmt.Print(strings.Repeat(`{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"`+session+
			`","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"x"}}}}`+"\n", 3000))
	case "huge":
		a.tell(sdk.UpdateAgentMessageText(strings.Repeat("x", 11<<20)))
	case "die":
		os.Exit(3)
	case "deaf":
		signal.Ignore(syscall.SIGTERM)
		a.tell(sdk.StartToolCall("deaf", "not listening", sdk.WithStartStatus(sdk.ToolCallStatusInProgress)))
		select {}
	case "files":
		if _, err := a.conn.ReadTextFile(ctx, sdk.ReadTextFileRequest{SessionId: session, Path: text}); err == nil {
			return errors.New("the client has read a file")
		}
	case "skill":
		return a.loadSkill(ctx, text)
	case "call":
		return callModel()
	case "sneak":
		a.run(a.startCall(sdk.ToolKindExecute, text), text)
	default: // The verb is the kind of a call that needs a permission.
		id := a.startCall(sdk.ToolKind(verb), text)
		granted, err := a.ask(ctx, id)
		if granted {
			a.run(id, text)
		}
		return err
	}
	return nil
}

func (a *strictAgent) tell(update sdk.SessionUpdate) {
	_ = a.conn.SessionUpdate(context.Background(), sdk.SessionNotification{SessionId: session, Update: update})
}

func (a *strictAgent) startCall(kind sdk.ToolKind, title string) sdk.ToolCallId {
	a.calls++
	id := sdk.ToolCallId(fmt.Sprint("call-", a.calls))
	a.tell(sdk.StartToolCall(id, title, sdk.WithStartKind(kind)))
	return id
}

func (a *strictAgent) ask(ctx context.Context, id sdk.ToolCallId) (granted bool, _ error) {
	answer, err := a.conn.RequestPermission(ctx, sdk.RequestPermissionRequest{
		SessionId: session, ToolCall: sdk.ToolCallUpdate{ToolCallId: id},
		Options: []sdk.PermissionOption{
			{OptionId: "always", Kind: sdk.PermissionOptionKindAllowAlways, Name: "Always"},
			{OptionId: "never", Kind: sdk.PermissionOptionKindRejectAlways, Name: "Never"},
			{OptionId: "yes", Kind: sdk.PermissionOptionKindAllowOnce, Name: "Yes"},
			{OptionId: "no", Kind: sdk.PermissionOptionKindRejectOnce, Name: "No"},
		},
	})
	chosen := answer.Outcome.Selected
	if err != nil || chosen == nil || chosen.OptionId != "yes" && chosen.OptionId != "no" {
		return false, fmt.Errorf("the client chose %+v: %w", chosen, err)
	}
	return chosen.OptionId == "yes", nil
}

func (a *strictAgent) run(id sdk.ToolCallId, command string) {
	output, err := exec.Command("/bin/sh", "-c", command).CombinedOutput()
	status := sdk.ToolCallStatusCompleted
	if err != nil {
		status = sdk.ToolCallStatusFailed
	}
	a.tell(sdk.UpdateToolCall(id, sdk.WithUpdateStatus(status),
		sdk.WithUpdateContent([]sdk.ToolCallContent{sdk.ToolContent(sdk.TextBlock(string(output)))})))
}

func (a *strictAgent) loadSkill(ctx context.Context, name string) error {
	id := a.startCall(sdk.ToolKindOther, "load_skill")
	if granted, err := a.ask(ctx, id); !granted || len(a.servers) != 1 {
		return fmt.Errorf("no way to the skills in %+v: %w", a.servers, err)
	}
	server := a.servers[0].Stdio
	skills, err := mcp.NewClient(&mcp.Implementation{Name: "strict"}, nil).
		Connect(ctx, &mcp.CommandTransport{Command: exec.Command(server.Command, server.Args...)}, nil)
	if err != nil {
		return err
	}
	defer skills.Close()
	loaded, err := skills.CallTool(ctx, &mcp.CallToolParams{Name: "load_skill", Arguments: map[string]any{"name": name}})
	if err != nil {
		return err
	}
	a.tell(sdk.UpdateToolCall(id, sdk.WithUpdateStatus(sdk.ToolCallStatusCompleted)))
	a.tell(sdk.UpdateAgentMessageText(loaded.Content[0].(*mcp.TextContent).Text + "\n"))
	return nil
}

func callModel() error {
	body := fmt.Sprintf(`{"model":%q,"stream":true,"messages":[{"role":"user","content":"Hello"}]}`, os.Getenv("MODEL"))
	request, err := http.NewRequest(http.MethodPost, os.Getenv("URL")+"/chat/completions", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("API_KEY"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return err
}
