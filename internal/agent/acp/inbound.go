package acp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"
)

// maxMessage is the SDK's own limit.
const maxMessage = 10 << 20

// inbound is the agent's output as the SDK gets it: requests and responses only. The SDK would queue
// the updates, and hang up on an agent that sends a thousand faster than they are handled. Here the
// agent waits instead.
type inbound struct {
	lines  *bufio.Scanner
	update func(sdk.SessionNotification)
	// rest is what the SDK has not yet read of a message.
	rest []byte
	// overlong says that a message was past the limit, and refused that the latest response was an error.
	overlong, refused atomic.Bool
}

func newInbound(output io.Reader, update func(sdk.SessionNotification)) *inbound {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxMessage)
	return &inbound{lines: lines, update: update}
}

func (in *inbound) Read(p []byte) (int, error) {
	for len(in.rest) == 0 {
		if !in.lines.Scan() {
			in.overlong.Store(errors.Is(in.lines.Err(), bufio.ErrTooLong))
			return 0, io.EOF
		}
		if line := bytes.TrimSpace(in.lines.Bytes()); len(line) > 0 && !in.handle(line) {
			in.rest = append(bytes.Clone(line), '\n')
		}
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}

// handle deals with a line, unless it is the SDK's.
func (in *inbound) handle(line []byte) bool {
	var message struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
		Params json.RawMessage `json:"params"`
		Error  *struct{}       `json:"error"`
	}
	var notification sdk.SessionNotification
	switch {
	case json.Unmarshal(line, &message) != nil || message.ID == nil && message.Method == "":
		fmt.Fprintf(os.Stderr, "%s\n", line) // A banner or a warning, on the wrong stream.
	case message.Method == "":
		in.refused.Store(message.Error != nil)
		return false
	case message.ID != nil:
		return false
	case message.Method == sdk.ClientMethodSessionUpdate && json.Unmarshal(message.Params, &notification) == nil:
		in.update(notification)
	}
	return true
}
