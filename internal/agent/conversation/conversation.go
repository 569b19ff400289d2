// Package conversation owns the form in which an agent's conversation passes from one
// attempt to the next, and decides who can go on with it. It does no I/O.
package conversation

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
)

// MaxBytes is the size of the longest transcript.
const MaxBytes = manifest.MaxConversationBytes

// maxHeaderBytes has room for maxEdits of the longest paths.
const maxHeaderBytes = 16 << 20

// format rises when an earlier release would misread a conversation.
const format = 1

// TooLarge is why a transcript past MaxBytes is lost.
var TooLarge = fmt.Sprintf("it was larger than the limit of %d MiB", MaxBytes>>20)

// Conversation is what an agent has heard and said.
type Conversation struct {
	Header
	// Transcript is the tool's own record, as lines of JSON. It is empty if the conversation is Lost.
	Transcript []byte
}

// Header is what Heddle knows of a conversation.
type Header struct {
	Format int
	Agent  Agent
	// Lost says why there is no transcript.
	Lost string `json:",omitempty"`

	// These say where its latest turn took place. Dir is the folder as the agent knew it.
	Run   string
	Round uint32
	Dir   string
	// OutOfQuota says that this turn was ended by the provider's limit.
	OutOfQuota bool `json:",omitempty"`
	// Asked says that it ended with a question.
	Asked bool `json:",omitempty"`
	// Told is all that the agent has been told, in the form of prompt.Told.
	Told  []string
	Files Files
}

// Agent is who holds a conversation.
type Agent struct {
	Tool string
	// Version is empty if the runner has not asked its tool.
	Version string
	// Model is empty for the tool's own default, and API for a provider of the tool's own.
	Model, API string
	ReadOnly   bool
}

// Obstacle says why an agent cannot go on with c, or is empty.
func (c *Conversation) Obstacle(now Agent) string {
	was := c.Agent
	switch {
	case was.Tool != now.Tool:
		return fmt.Sprintf("it was held with another tool, %.100s", was.Tool)
	case c.Lost != "":
		return c.Lost
	case was.Version != now.Version && was.Version != "" && now.Version != "":
		return fmt.Sprintf("it was held with another version of %s, %.100s", now.Tool, was.Version)
	case was.Model != now.Model && was.Model == "":
		return "it was held with the tool's default model"
	case was.Model != now.Model:
		return fmt.Sprintf("it was held with another model, %.100s", was.Model)
	case was.API != now.API:
		return "it was held with its model through another API"
	case was.ReadOnly != now.ReadOnly:
		return "the task's right to write has changed"
	}
	return ""
}

// Encode returns c without secrets: the header as one line, then the transcript, all in gzip.
func (c *Conversation) Encode(secrets mask.Secrets) []byte {
	header := c.Header
	header.Format = format
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // It refuses only an unknown level.
	masked := secrets.Writer(zipped)
	// A header has a JSON form, and a Buffer does not fail.
	_ = json.NewEncoder(masked).Encode(header)
	_, _ = masked.Write(c.Transcript)
	_ = masked.Close()
	_ = zipped.Close()
	return out.Bytes()
}

var errDamaged = errors.New("it is damaged")

// Decode reads what Encode has made. Its error says why nobody can go on with that.
func Decode(encoded []byte) (*Conversation, error) {
	zipped, err := gzip.NewReader(bytes.NewReader(encoded))
	if err != nil {
		return nil, errDamaged
	}
	whole, err := io.ReadAll(io.LimitReader(zipped, maxHeaderBytes+MaxBytes+1))
	if err != nil {
		return nil, errDamaged
	}
	header, transcript, _ := bytes.Cut(whole, []byte("\n"))
	if len(header) >= maxHeaderBytes || len(transcript) > MaxBytes {
		return nil, errors.New(TooLarge)
	}
	c := &Conversation{Transcript: transcript}
	err = json.Unmarshal(header, &c.Header)
	switch {
	case c.Format > format:
		return nil, errors.New("it was held on a newer version of Heddle")
	case err != nil || c.Format != format || c.Lost == "" && !isJSONLines(transcript):
		return nil, errDamaged
	}
	return c, nil
}

func isJSONLines(text []byte) bool {
	for line := range bytes.Lines(text) {
		if !json.Valid(line) {
			return false
		}
	}
	return len(text) > 0
}

// WholeLines drops the lines of a transcript that its writer did not finish.
func WholeLines(transcript []byte) (whole []byte) {
	for line := range bytes.Lines(transcript) {
		if bytes.HasSuffix(line, []byte("\n")) && json.Valid(line) {
			whole = append(whole, line...)
		}
	}
	return whole
}

// MovedTo returns the transcript as if the agent's folder had always been dir.
func (c *Conversation) MovedTo(dir string) []byte {
	if c.Dir == dir || c.Dir == "" {
		return c.Transcript
	}
	// A longer name that only starts alike is another folder's.
	old := regexp.MustCompile(regexp.QuoteMeta(inJSON(c.Dir)) + `([^\w.-]|\.\W)`)
	return old.ReplaceAll(c.Transcript, []byte(strings.ReplaceAll(inJSON(dir), "$", "$$")+"${1}"))
}

// inJSON spells text as it stands between the quotes of a string.
func inJSON(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Any string has a JSON form.
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}
