package model

import (
	"context"
	"net/http"
	"strings"
)

// Turn is what the model does after a prompt that holds Cue.
type Turn struct {
	Cue     string
	Replies []Reply
}

// Turns is Steps for an agent that may go on in its conversation. The first turn whose Cue is in
// the latest prompt answers, and counts its steps from that prompt.
func Turns(turns ...Turn) Script {
	return func(ctx context.Context, r Request) Reply {
		for _, turn := range turns {
			if strings.Contains(r.Latest, turn.Cue) {
				return Steps(turn.Replies...)(ctx, r.Anew())
			}
		}
		return Refuse(http.StatusBadRequest, "the script has no turn for this prompt")
	}
}

// On returns a Turn.
func On(cue string, replies ...Reply) Turn { return Turn{cue, replies} }

// Anew returns r as if its conversation had begun with the latest prompt.
func (r Request) Anew() Request {
	r.Prompt = r.Latest
	r.Results = r.Results[r.earlier:]
	return r
}

// IsResumed reports whether r goes on in the conversation of an earlier launch.
func (r Request) IsResumed() bool { return r.Latest != r.Prompt }

// resumeCue is in each prompt of Heddle's but the first.
const resumeCue = "Only what is new follows."
