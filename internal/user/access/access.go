// Package access owns an admin's calls about who may join: tokens, members, and the
// history of both.
package access

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// CreateToken makes a join token, with a secret of its own choosing.
func CreateToken(
	ctx context.Context, conn *caller.Conn, request *heddlev1.CreateTokenRequest,
) (*heddlev1.CreateTokenResponse, error) {
	request.Secret = make([]byte, pki.SecretSize)
	rand.Read(request.Secret)
	return conn.FleetService().CreateToken(ctx, request)
}

// Tokens lists the join tokens.
func Tokens(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Token, error) {
	return caller.AllPages(func(token string) ([]*heddlev1.Token, string, error) {
		page, err := conn.FleetService().ListTokens(ctx, &heddlev1.ListTokensRequest{PageToken: token})
		return page.GetTokens(), page.GetNextPageToken(), err
	})
}

// RevokeToken takes an id, the start of one, or the token itself.
func RevokeToken(ctx context.Context, conn *caller.Conn, id string) (*heddlev1.Token, error) {
	const idLength = 12
	if token, err := pki.ParseToken(id); err == nil {
		id = digest.Of(token.Secret[:]).String()[:idLength]
	} else if len(id) > idLength {
		return nil, errcode.TokenNotFound.Wrap(caller.Invalid("that is neither a token's id nor a whole token"))
	}
	reply, err := conn.FleetService().RevokeToken(ctx, &heddlev1.RevokeTokenRequest{Id: strings.ToLower(id)})
	return reply.GetToken(), err
}

// Members lists those who have joined.
func Members(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Member, error) {
	return caller.AllPages(func(token string) ([]*heddlev1.Member, string, error) {
		page, err := conn.FleetService().ListMembers(ctx, &heddlev1.ListMembersRequest{PageToken: token})
		return page.GetMembers(), page.GetNextPageToken(), err
	})
}

// RevokeMember removes a member, or with all every one of that name.
func RevokeMember(ctx context.Context, conn *caller.Conn, name string, all bool) ([]*heddlev1.Member, error) {
	reply, err := conn.FleetService().RevokeMember(ctx, &heddlev1.RevokeMemberRequest{Name: name, All: all})
	return reply.GetMembers(), err
}

// History lists the administrative acts after a seq, oldest first.
func History(ctx context.Context, conn *caller.Conn, after uint64) (acts []*heddlev1.Act, _ error) {
	for {
		page, err := conn.FleetService().ListHistory(ctx, &heddlev1.ListHistoryRequest{AfterSeq: after})
		if err != nil || len(page.GetActs()) == 0 {
			return acts, err
		}
		acts = append(acts, page.GetActs()...)
		after = acts[len(acts)-1].GetSeq()
	}
}
