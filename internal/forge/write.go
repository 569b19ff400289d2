package forge

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Proposal is a pull request for a branch that has been pushed.
type Proposal struct {
	Branch string
	// Base and Draft are for a new pull request. An open one keeps its own.
	Base  string
	Draft bool
	Title string
	// Description is Markdown.
	Description string
}

// Propose opens or updates the one open pull request of a branch, and is safe to repeat. It keeps a
// title that a person has changed, and whatever is outside Heddle's part of the description.
func (r *Repo) Propose(ctx context.Context, p Proposal) (number uint64, url string, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	opened, err := r.propose(ctx, p)
	return opened.number, opened.url, r.failed("open a pull request for "+p.Branch, err)
}

func (r *Repo) propose(ctx context.Context, p Proposal) (pull, error) {
	_, title := splitTitle(plain.Line(p.Title))
	title = cut(cmp.Or(title, p.Branch), maxTitleBytes)
	open, err := r.driver.openPull(ctx, p.Branch)
	if err != nil {
		return pull{}, err
	}
	if open == nil {
		fresh := p
		fresh.Title, fresh.Description = title, marked(title, p.Description)
		if p.Draft {
			fresh.Title = r.site.kind.draftPrefix + title
		}
		created, err := r.driver.createPull(ctx, fresh)
		if !Refused(err) {
			return created, err
		}
		// Another attempt may have opened it just now.
		if open, _ = r.driver.openPull(ctx, p.Branch); open == nil {
			return pull{}, err
		}
	}
	if title, body := rewrite(*open, title, p.Description); title != open.title || body != open.body {
		if err := r.driver.editPull(ctx, open.number, title, body); err != nil {
			return pull{}, err
		}
	}
	return *open, nil
}

// IsOpen is false for a pull request that is merged, closed or gone.
func (r *Repo) IsOpen(ctx context.Context, number uint64) (bool, error) {
	p, err := pullOrGone(ctx, r.driver, number)
	return p.open, r.failed(fmt.Sprintf("read pull request %d", number), err)
}

// pullOrGone takes a missing pull request for a closed one, unless the whole repository is out of sight.
func pullOrGone(ctx context.Context, d driver, number uint64) (pull, error) {
	p, err := d.pull(ctx, number)
	if isMissing(err) {
		_, err = d.about(ctx)
		return pull{number: number}, err
	}
	return p, err
}

// Remark comments on an issue or a pull request, unless the token's user has done so with the same key.
func (r *Repo) Remark(ctx context.Context, remark *heddlev1.Remark) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.failed(fmt.Sprintf("comment on #%d", remark.GetNumber()), r.remark(ctx, remark))
}

func (r *Repo) remark(ctx context.Context, remark *heddlev1.Remark) error {
	comments, err := r.driver.comments(ctx, remark.GetNumber(), remark.GetPullRequest())
	if err != nil {
		return err
	}
	mark := remarkMark(remark.GetKey())
	for _, c := range comments {
		if !strings.HasPrefix(c.body, mark) {
			continue
		}
		// Anybody can copy a mark.
		if self, err := r.driver.self(ctx); err != nil || self.name == c.author.name {
			return err
		}
	}
	return r.driver.comment(ctx, remark.GetNumber(), remark.GetPullRequest(), mark+"\n\n"+material(remark.GetText()))
}
