package caller

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// CreateToken makes a join token, with a secret of its own choosing.
func (c *Conn) CreateToken(ctx context.Context, request *heddlev1.CreateTokenRequest) (*heddlev1.CreateTokenResponse, error) {
	request.Secret = make([]byte, pki.SecretSize)
	rand.Read(request.Secret)
	return c.fleet().CreateToken(ctx, request)
}

// Tokens lists the join tokens.
func (c *Conn) Tokens(ctx context.Context) ([]*heddlev1.Token, error) {
	return allPages(func(token string) ([]*heddlev1.Token, string, error) {
		page, err := c.fleet().ListTokens(ctx, &heddlev1.ListTokensRequest{PageToken: token})
		return page.GetTokens(), page.GetNextPageToken(), err
	})
}

// RevokeToken takes an id, the start of one, or the token itself.
func (c *Conn) RevokeToken(ctx context.Context, id string) (*heddlev1.Token, error) {
	const idLength = 12
	if token, err := pki.ParseToken(id); err == nil {
		id = digest.Of(token.Secret[:]).String()[:idLength]
	} else if len(id) > idLength {
		return nil, Invalid("that is neither a token's id nor a whole token; `heddle token list` shows the ids")
	}
	reply, err := c.fleet().RevokeToken(ctx, &heddlev1.RevokeTokenRequest{Id: strings.ToLower(id)})
	return reply.GetToken(), err
}

// Members lists those who have joined.
func (c *Conn) Members(ctx context.Context) ([]*heddlev1.Member, error) {
	return allPages(func(token string) ([]*heddlev1.Member, string, error) {
		page, err := c.fleet().ListMembers(ctx, &heddlev1.ListMembersRequest{PageToken: token})
		return page.GetMembers(), page.GetNextPageToken(), err
	})
}

// Revoke removes a member, or with all every one of that name.
func (c *Conn) Revoke(ctx context.Context, name string, all bool) ([]*heddlev1.Member, error) {
	reply, err := c.fleet().RevokeMember(ctx, &heddlev1.RevokeMemberRequest{Name: name, All: all})
	return reply.GetMembers(), err
}

// History lists the administrative acts after a seq, oldest first.
func (c *Conn) History(ctx context.Context, after uint64) (acts []*heddlev1.Act, _ error) {
	for {
		page, err := c.fleet().ListHistory(ctx, &heddlev1.ListHistoryRequest{AfterSeq: after})
		if err != nil || len(page.GetActs()) == 0 {
			return acts, err
		}
		acts = append(acts, page.GetActs()...)
		after = acts[len(acts)-1].GetSeq()
	}
}
