package forge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxFirings is how many issues of a label one Look offers. The oldest go first.
	maxFirings    = 20
	maxIssueBytes = 256 << 10
)

type labelledNumber struct {
	label  string
	number uint64
	// restored differs among the watches of one label, and so may the answer.
	restored time.Time
}

// refusedIssue saves reading the history of an issue that stays as it is.
type refusedIssue struct {
	updated, read time.Time
	answer        *heddlev1.LabelledIssue
}

func (l *look) atLabel(ctx context.Context, watch *heddlev1.LabelWatch) error {
	// The text is read before its history, so every edit that it shows is in that history.
	issues, err := l.driver.labelled(ctx, watch.GetLabel())
	if err != nil {
		return err
	}
	slices.SortFunc(issues, func(a, b issue) int { return cmp.Compare(a.number, b.number) })
	// An issue that arrives between two pages pushes another onto both.
	issues = slices.CompactFunc(issues, func(a, b issue) bool { return a.number == b.number })
	firings := 0
	for _, i := range issues {
		if firings == maxFirings || i.number <= watch.GetKnownUpTo() || slices.Contains(watch.GetKnown(), i.number) {
			continue
		}
		answer, err := l.atIssue(ctx, i, watch)
		if err != nil {
			if err := l.note(ctx, fmt.Sprintf("issue %d", i.number), err); err != nil {
				return err
			}
			continue
		}
		if l.fits(answer) {
			l.sighting.Issues = append(l.sighting.Issues, proto.CloneOf(answer))
		}
		if answer.Refusal == "" {
			firings++
		}
	}
	return nil
}

func (l *look) atIssue(ctx context.Context, i issue, watch *heddlev1.LabelWatch) (*heddlev1.LabelledIssue, error) {
	label, restored := watch.GetLabel(), watch.GetRestoredAt().AsTime()
	key := labelledNumber{label, i.number, restored}
	if old, ok := l.refusals.Get(key); ok && old.updated.Equal(i.updated) && !l.rested(old.read) {
		return old.answer, nil
	}
	past, err := l.driver.history(ctx, i, label)
	if err != nil {
		return nil, err
	}
	var labelling act
	for _, a := range past.labellings {
		if !a.at.Before(labelling.at) {
			labelling = a
		}
	}
	answer := &heddlev1.LabelledIssue{Label: label, Number: i.number, Title: cut(i.title, 1024), LabelledBy: labelling.by.name}
	if answer.Refusal, err = l.objection(ctx, i, labelling, past); err != nil {
		return nil, err
	}
	if answer.Refusal == "" && labelling.at.Before(restored) {
		answer.Refusal = fmt.Sprintf("it was labelled before the controller was restored from a backup, so it may have "+
			"fired already; if not, set the label again, or use `heddle trigger fire` with `--issue %d`", i.number)
	}
	if answer.Refusal == "" {
		answer.Body = cut(i.body, maxIssueBytes)
	} else {
		l.refusals.Add(key, refusedIssue{updated: i.updated, read: l.now, answer: answer})
	}
	return answer, nil
}

// objection says why an issue must not fire, or nothing if it may.
func (l *look) objection(ctx context.Context, i issue, labelling act, past history) (string, error) {
	const remedy = "; someone with write access can read it, take the label off, and set it again"
	type suspect struct {
		who       person
		objection string
	}
	outsider := func(who person) string {
		if who.name == "" {
			return "someone whom " + l.site.kind.title + " does not name"
		}
		return who.name + ", who has no write access"
	}
	suspects := []suspect{{labelling.by, "it was labelled by " + outsider(labelling.by)}}
	for _, edit := range past.edits {
		// Times are whole seconds, so an edit in the label's own may have followed it.
		if !edit.at.Before(labelling.at.Truncate(time.Second)) {
			suspects = append(suspects, suspect{edit.by, "since it was labelled, it was edited by " + outsider(edit.by)})
		}
	}
	if past.untold.After(labelling.at) {
		suspects = append(suspects, suspect{i.author, fmt.Sprintf("it has changed since it was labelled, "+
			"and %s does not tell whether it was edited by %s", l.site.kind.title, outsider(i.author))})
	}
	for _, s := range suspects {
		if may, err := l.mayWrite(ctx, s.who); err != nil || !may {
			return s.objection + remedy, err
		}
	}
	return "", nil
}
