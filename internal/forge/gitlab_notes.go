package forge

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

// The REST API tells what a system note records only in words, which change between versions.
const gitlabNotesQuery = `query($path: ID!, $iid: String!, $after: String) {
  project(fullPath: $path) {
    subject: %s(iid: $iid) {
      notes(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes {
          id body system internal resolved createdAt
          author { id username }
          position { filePath newLine oldLine }
          systemNoteMetadata { action }
        }
      }
    }
  }
}`

type gitlabNote struct {
	ID                         string
	Body                       string
	System, Internal, Resolved bool
	CreatedAt                  time.Time
	Author                     struct{ ID, Username string }
	Position                   struct {
		FilePath         string
		NewLine, OldLine uint32
	}
	SystemNoteMetadata struct{ Action string }
}

// plainID returns the number that ends an id such as gid://gitlab/User/7.
func plainID(global string) int64 {
	id, _ := strconv.ParseInt(path.Base(global), 10, 64)
	return id
}

func (n gitlabNote) author() person { return person{name: n.Author.Username, id: plainID(n.Author.ID)} }

// notes returns those of an "issue" or a "mergeRequest", oldest first.
func (g *gitlabDriver) notes(ctx context.Context, subject string, number uint64) ([]gitlabNote, error) {
	variables := map[string]any{"path": g.path, "iid": strconv.FormatUint(number, 10)}
	notes, err := allPages(func(page int) ([]gitlabNote, int, error) {
		var data struct {
			Project struct {
				Subject struct {
					Notes *struct {
						PageInfo gitlab.PageInfo
						Nodes    []gitlabNote
					}
				}
			}
		}
		if err := g.site.graphQL(ctx, fmt.Sprintf(gitlabNotesQuery, subject), variables, &data); err != nil {
			return nil, 0, err
		}
		// What the token may not read is null, with no error.
		found := data.Project.Subject.Notes
		if found == nil {
			return nil, 0, fmt.Errorf("GitLab does not show the notes of number %d", number)
		}
		if !found.PageInfo.HasNextPage {
			return found.Nodes, 0, nil
		}
		variables["after"] = found.PageInfo.EndCursor
		return found.Nodes, page + 1, nil
	})
	slices.SortFunc(notes, func(a, b gitlabNote) int { return cmp.Compare(plainID(a.ID), plainID(b.ID)) })
	return notes, err
}

// reviews makes one of each time that a reviewer chose "Request changes", while that is still
// their state. It holds their unresolved comments since the time before.
func (g *gitlabDriver) reviews(ctx context.Context, number uint64) ([]review, error) {
	const requested = "requested_changes"
	reviewers, _, err := g.api.MergeRequests.GetMergeRequestReviewers(g.path, int64(number), gitlab.WithContext(ctx))
	asking := map[int64]bool{}
	for _, reviewer := range reviewers {
		if reviewer.State == requested && reviewer.User != nil {
			asking[reviewer.User.ID] = true
		}
	}
	if len(asking) == 0 {
		return nil, err
	}
	notes, err := g.notes(ctx, "mergeRequest", number)
	var reviews []review
	said := map[person][]comment{}
	for _, n := range notes {
		who := n.author()
		switch action := n.SystemNoteMetadata.Action; {
		case !asking[who.id]:
		case action == requested || action == "approved":
			comments := said[who]
			delete(said, who)
			reviews = append(reviews, review{
				id: path.Base(n.ID), author: who, asksForChanges: action == requested, approves: action != requested,
				comments: func(context.Context) ([]comment, error) { return comments, nil },
			})
		// An agent could repeat an internal note where everybody reads it.
		case !n.System && !n.Internal && !n.Resolved:
			line := cmp.Or(n.Position.NewLine, n.Position.OldLine)
			said[who] = append(said[who], comment{author: who, body: n.Body, path: n.Position.FilePath, line: line})
		}
	}
	return reviews, err
}
