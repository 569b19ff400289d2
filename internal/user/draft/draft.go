// Package draft owns how a model turns an objective into a plan: what it is
// asked, what goes back to it, and the file that comes of its answer.
package draft

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxRounds is how many answers a model may give.
const maxRounds = 4

//go:embed instructions.md
var instructions string

// Brief is what a plan is drafted from.
type Brief struct {
	Objective string
	// Files are the paths of the workspace, sorted.
	Files []string
	// Workspace goes into the plan, unless it is empty.
	Workspace string
	// Producers are the roster, which must be able to run the plan.
	Producers []*heddlev1.Producer
	// Ask puts the next message of one conversation to the model.
	Ask func(ctx context.Context, text string) (answer string, err error)
	// Preflight returns a plan file's faults, or its plan.
	Preflight func(file []byte) (*heddlev1.Plan, error)
	// SentBack hears why an answer goes back to the model.
	SentBack func(problems []string)
}

// Draft is a plan file that has passed preflight.
type Draft struct {
	File []byte
	Plan *heddlev1.Plan
	// Weaknesses are what the model was asked to mend, and did not.
	Weaknesses []string
}

// RefusedError means that the model's last answer was still no plan to run.
type RefusedError struct {
	Answer   string
	Problems []string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the model gave no usable plan in %d tries; its last had these faults:\n%s",
		maxRounds, strings.Join(e.Problems, "\n"))
}

// Write asks for a plan until one has no fault. A plan that is only weak goes
// back once, and stands if nothing better comes.
func Write(ctx context.Context, b Brief) (*Draft, error) {
	var weak *Draft
	message := fmt.Sprintf("# Objective\n\n%s\n\n# Files\n\n%s\n# Your task\n\n%s",
		b.Objective, outline(b.Files), instructions)
	for round := 1; ; round++ {
		answer, err := b.Ask(ctx, message)
		if err != nil && weak != nil && ctx.Err() == nil {
			return weak, nil
		} else if err != nil {
			return nil, err
		}
		draft, problems := b.review(answer)
		switch {
		case draft != nil && (draft.Weaknesses == nil || weak != nil || round == maxRounds):
			return draft, nil
		case draft != nil:
			weak = draft
			problems = draft.Weaknesses
		case round == maxRounds && weak != nil:
			return weak, nil
		case round == maxRounds:
			return nil, &RefusedError{Answer: answer, Problems: problems}
		}
		b.SentBack(problems)
		message = "That plan will not do yet:\n- " + strings.Join(problems, "\n- ") +
			"\n\nMend this, and answer with the whole plan again, in one ```yaml block."
	}
}

// review returns a draft, or else why the answer is none.
func (b Brief) review(answer string) (*Draft, []string) {
	file, err := complete(planIn(answer), b.Objective, b.Workspace)
	var p *heddlev1.Plan
	if err == nil {
		p, err = b.Preflight(file)
	}
	// Where the model's own text fails too, its faults have lines that the model knows.
	if _, refused := errors.AsType[refusedKey](err); err != nil && !refused {
		if _, own := b.Preflight([]byte(planIn(answer))); own != nil {
			err = own
		}
	}
	if err != nil {
		return nil, strings.Split(err.Error(), "\n")
	}
	if problems := faults(p, b.Producers); problems != nil {
		return nil, problems
	}
	return &Draft{File: file, Plan: p, Weaknesses: weaknesses(p)}, nil
}

// outline lists a small workspace whole, and the top of a large one.
func outline(files []string) string {
	const maxLines = 300
	if len(files) == 0 {
		return "There are none yet.\n"
	}
	lines := files
	for depth := 4; len(lines) > maxLines && depth > 0; depth-- {
		lines = nil
		for _, file := range files {
			parts := strings.SplitAfterN(file, "/", depth+1)
			if top := strings.Join(parts[:min(len(parts), depth)], ""); lines == nil || lines[len(lines)-1] != top {
				lines = append(lines, top)
			}
		}
	}
	text := strings.Join(lines[:min(len(lines), maxLines)], "\n") + "\n"
	if len(lines) > maxLines {
		text += fmt.Sprintf("and %d more\n", len(lines)-maxLines)
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
