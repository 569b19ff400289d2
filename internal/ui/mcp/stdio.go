package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxLine is the size of the longest message.
const maxLine = sdk.DefaultMaxLineLength

// stdio is the SDK's transport behind a screen, since that one ends the session
// at the first line that it cannot read.
func stdio() sdk.Transport {
	return &sdk.IOTransport{
		Reader: io.NopCloser(&screen{in: bufio.NewReader(os.Stdin), out: os.Stdout}), Writer: os.Stdout, MaxLineLength: -1,
	}
}

// screen passes on the lines that are JSON-RPC messages, and answers the others itself.
type screen struct {
	in *bufio.Reader
	// out is shared with the SDK. A file keeps concurrent writes apart.
	out    *os.File
	passed bytes.Buffer
}

func (s *screen) Read(into []byte) (int, error) {
	for s.passed.Len() == 0 {
		line, err := s.nextLine()
		if err != nil {
			return 0, err
		}
		if len(line) == 0 {
			continue
		}
		if fault := faultOf(line); fault == nil {
			s.passed.Write(append(line, '\n'))
		} else if err := s.refuse(fault); err != nil {
			return 0, err
		}
	}
	return s.passed.Read(into)
}

// nextLine keeps only enough of a line past maxLine to show that it is one.
func (s *screen) nextLine() (line []byte, _ error) {
	for {
		piece, more, err := s.in.ReadLine()
		if err != nil && line == nil {
			return nil, err
		}
		if len(line) <= maxLine {
			line = append(line, piece...)
		}
		switch {
		case more:
		case len(line) > maxLine:
			return line, nil
		default:
			return bytes.TrimSpace(line), nil
		}
	}
}

func faultOf(line []byte) *jsonrpc.Error {
	const advice = "; send one JSON-RPC 2.0 message on each line"
	switch {
	case len(line) > maxLine:
		return &jsonrpc.Error{
			Code:    jsonrpc.CodeInvalidRequest,
			Message: fmt.Sprintf("the line is longer than the limit of %d MiB; give a large plan by its path", maxLine>>20),
		}
	case !json.Valid(line):
		return &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the line is not JSON" + advice}
	}
	if _, err := jsonrpc.DecodeMessage(line); err != nil {
		return &jsonrpc.Error{
			Code: jsonrpc.CodeInvalidRequest, Message: "the line is no request, notification or response" + advice,
		}
	}
	return nil
}

// refuse writes the null id that JSON-RPC asks for, and that the SDK would leave out.
func (s *screen) refuse(fault *jsonrpc.Error) error {
	return json.NewEncoder(s.out).Encode(map[string]any{"jsonrpc": "2.0", "id": nil, "error": fault})
}
