package chat

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

// maxLine leaves room for the longest reply in one piece, escaped.
const maxLine = 2 * MaxReply

// readReply goes by what the body holds, since servers label it wrongly.
func readReply(response *http.Response, progress func()) (Completion, error) {
	body := bufio.NewReader(response.Body)
	if start, _ := body.Peek(3); string(start) == "\ufeff" {
		_, _ = body.Discard(3)
	}
	first, _ := body.Peek(1)
	for len(first) > 0 && first[0] <= ' ' { // Some keep a slow request alive with blank lines.
		_, _ = body.Discard(1)
		first, _ = body.Peek(1)
	}

	a := &assembly{progress: progress}
	var err error
	switch string(first) {
	case "<":
		err = notAPI(response)
	case "{":
		err = a.readWhole(body)
	default:
		err = a.readEvents(body)
	}
	streams := strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
	switch {
	case err != nil:
	case !a.started && !streams:
		err = notAPI(response)
	case !a.started || !a.ended:
		err = faultf(Disconnected, "the reply ended before the model had finished")
	}
	return a.completion(), err
}

func (a *assembly) readWhole(body *bufio.Reader) error {
	whole, err := readAtMost(body, maxLine)
	if err != nil || !json.Valid(whole) {
		return err
	}
	a.ended = true
	return a.add(whole)
}

// readEvents reads server-sent events. A library that follows the standard would
// drop the "error:" lines of llama.cpp, and a last event that has no blank line.
func (a *assembly) readEvents(body *bufio.Reader) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxLine)
	var data []byte
	failing := false
	dispatch := func() error {
		defer func() { data, failing = data[:0], false }()
		switch event := bytes.TrimSpace(data); {
		case len(event) == 0:
			return nil
		case failing:
			return readError(event)
		default:
			return a.add(event)
		}
	}
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case len(lines.Bytes()) == 0:
			if err := dispatch(); err != nil {
				return err
			}
		case string(field) == "event":
			failing = string(value) == "error"
		case string(field) == "error":
			return readError(value)
		case bytes.HasPrefix(field, []byte(`{"error"`)): // A server that forgets the framing as it fails.
			return readError(lines.Bytes())
		case string(field) != "data":
		case string(value) == "[DONE]":
			a.ended = true
			return dispatch()
		case len(data)+len(value) > maxLine:
			return tooLong(MaxReply)
		default:
			data = append(append(data, value...), '\n')
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return tooLong(MaxReply)
	case json.Valid(data):
		return dispatch()
	case err != nil && !a.ended:
		return faultf(Disconnected, "the reply broke off: %v", err)
	}
	return nil
}
