package chat

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

const (
	// maxLine leaves room for the longest reply in one piece, escaped.
	maxLine = 2 * MaxReply
	// maxCalls in one reply is a model that repeats itself without end.
	maxCalls = 256
)

// reader puts together a reply of one API.
type reader interface {
	// add takes an event of a stream, or a whole reply.
	add(data []byte) error
	soFar() *tally
	completion() Completion
}

// tally is what every reader keeps.
type tally struct {
	progress func()

	// started says that the API's own events have come, and ended that the server has finished.
	started, ended bool
	size           int
	result         Completion
}

func (t *tally) soFar() *tally { return t }

func (t *tally) write(to *strings.Builder, text string) {
	t.size += len(text)
	to.WriteString(text)
}

// grew holds a reply to the limits, and tells of progress if it is larger than before.
func (t *tally) grew(before, calls int) error {
	switch {
	case t.size > MaxReply:
		return tooLong(MaxReply)
	case calls > maxCalls:
		return faultf(TooLong, "the reply has more than the limit of %d tool calls", maxCalls)
	case t.size > before:
		t.progress()
	}
	return nil
}

// decode passes over a field of another type than expected.
func decode(data []byte, event any) error {
	err := json.Unmarshal(data, event)
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mismatch {
		// Going on without it would silently change a file or an answer.
		return faultf(Disconnected, "a piece of the reply is not JSON: %v", err)
	}
	return nil
}

// readReply goes by what the body holds, since servers label it wrongly.
func readReply(response *http.Response, r reader) (Completion, error) {
	body := bufio.NewReader(response.Body)
	if start, _ := body.Peek(3); string(start) == "\ufeff" {
		_, _ = body.Discard(3)
	}
	first, _ := body.Peek(1)
	for len(first) > 0 && first[0] <= ' ' { // Some keep a slow request alive with blank lines.
		_, _ = body.Discard(1)
		first, _ = body.Peek(1)
	}

	var err error
	switch string(first) {
	case "<":
		err = notAPI(response)
	case "{":
		err = readWhole(body, r)
	default:
		err = readEvents(body, r)
	}
	streams := strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
	switch t := r.soFar(); {
	case err != nil:
	case !t.started && !streams:
		err = notAPI(response)
	case !t.started || !t.ended:
		err = faultf(Disconnected, "the reply ended before the model had finished")
	}
	return r.completion(), err
}

func readWhole(body *bufio.Reader, r reader) error {
	whole, err := readAtMost(body, maxLine)
	if err != nil || !json.Valid(whole) {
		return err
	}
	r.soFar().ended = true
	return r.add(whole)
}

// readEvents reads server-sent events. A library that follows the standard would
// drop the "error:" lines of llama.cpp, and a last event that has no blank line.
func readEvents(body *bufio.Reader, r reader) error {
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
			return r.add(event)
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
			r.soFar().ended = true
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
	case err != nil && !r.soFar().ended:
		return faultf(Disconnected, "the reply broke off: %v", err)
	}
	return nil
}
