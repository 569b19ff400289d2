package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// tokenMemory is how long after its expiry a token is still told from one that never was.
const tokenMemory = 30 * 24 * time.Hour

// Tokens are the join tokens.
type Tokens struct {
	byDigest map[string]*record.Token // by the digest of the secret
	out      *outbox
}

func newTokens(stored []*record.Token, out *outbox) *Tokens {
	ts := &Tokens{byDigest: map[string]*record.Token{}, out: out}
	for _, token := range stored {
		ts.byDigest[string(token.GetSecretSha256())] = token
	}
	return ts
}

// Create records a join token. Only the digest of its secret is kept.
func (ts *Tokens) Create(now time.Time, caller Caller, req *heddlev1.CreateTokenRequest) *heddlev1.Token {
	sum := digest.Of(req.GetSecret())
	if ts.byDigest[string(sum[:])] == nil {
		ts.forget(now)
		ts.put(&record.Token{SecretSha256: sum[:], Status: &heddlev1.Token{
			Id:        ShortID(sum.String()),
			Kind:      req.GetKind(),
			UsesLeft:  req.GetUses(),
			Labels:    req.GetLabels(),
			Name:      req.GetName(),
			ExpiresAt: timestamppb.New(now.Add(req.GetTtl().AsDuration())),
			CreatedBy: caller.Name,
			Ci:        req.GetCi(),
		}})
	}
	return proto.CloneOf(ts.byDigest[string(sum[:])].GetStatus())
}

func (ts *Tokens) put(token *record.Token) {
	ts.byDigest[string(token.GetSecretSha256())] = token
	ts.out.put(record.Table_TABLE_TOKENS, token.GetSecretSha256(), token)
}

func (ts *Tokens) forget(now time.Time) {
	for _, key := range slices.Sorted(maps.Keys(ts.byDigest)) {
		if now.Sub(ts.byDigest[key].GetStatus().GetExpiresAt().AsTime()) > tokenMemory && !ts.out.full() {
			delete(ts.byDigest, key)
			ts.out.delete(record.Table_TABLE_TOKENS, []byte(key))
		}
	}
}

// List lists the tokens, the first to expire first.
func (ts *Tokens) List() (tokens []*heddlev1.Token) {
	for _, token := range ts.byDigest {
		tokens = append(tokens, proto.CloneOf(token.GetStatus()))
	}
	slices.SortFunc(tokens, func(a, b *heddlev1.Token) int {
		return cmp.Or(a.GetExpiresAt().AsTime().Compare(b.GetExpiresAt().AsTime()), strings.Compare(a.GetId(), b.GetId()))
	})
	return tokens
}

// Revoke keeps anyone else from joining with a token. Those who have stay.
func (ts *Tokens) Revoke(prefix string) (*heddlev1.Token, error) {
	var matches []*record.Token
	for _, token := range ts.byDigest {
		if prefix != "" && strings.HasPrefix(token.GetStatus().GetId(), prefix) {
			matches = append(matches, token)
		}
	}
	if len(matches) != 1 {
		return nil, errcode.TokenNotFound.Wrap(
			refusal.New(refusal.ErrNotFound, "%.20q matches %s", prefix, words.Count(len(matches), "token")))
	}
	if token := matches[0]; !token.GetStatus().GetRevoked() {
		token.Status.Revoked = true
		ts.put(token)
	}
	return proto.CloneOf(matches[0].GetStatus()), nil
}

// voidUnspent revokes the tokens that could still let somebody in, and counts them.
func (ts *Tokens) voidUnspent(now time.Time) (voided int) {
	for _, key := range slices.Sorted(maps.Keys(ts.byDigest)) {
		if token := ts.byDigest[key]; !token.GetStatus().GetRevoked() && checkUsable(token.GetStatus(), now) == nil {
			token.Status.Revoked = true
			ts.put(token)
			voided++
		}
	}
	return voided
}

func refuseToken(format string, args ...any) error {
	return errcode.TokenRefused.Wrap(refusal.New(refusal.ErrBadToken, format, args...))
}

// find returns the token of a request to join, if it is one for that kind of member.
func (ts *Tokens) find(req *heddlev1.EnrolRequest) (*record.Token, error) {
	sum := digest.Of(req.GetSecret())
	token := ts.byDigest[string(sum[:])]
	kind := token.GetStatus().GetKind()
	forRunner := kind == heddlev1.CallerKind_CALLER_KIND_RUNNER
	forController := kind == heddlev1.CallerKind_CALLER_KIND_CONTROLLER
	switch {
	case token == nil:
		return nil, refuseToken("this controller does not know the token")
	case token.GetStatus().GetRevoked():
		return nil, refuseToken("the token has been revoked")
	case forRunner != req.GetRunner() || forController != req.GetController():
		return nil, errcode.OtherTokenNeeded.Wrap(
			refusal.New(refusal.ErrBadToken, "this token is for `%s`, and `%s` needs another",
				words.JoinCommand(kind), words.JoinCommand(kindOf(req))),
			words.Of(kindOf(req)))
	}
	return token, nil
}

// checkUsable refuses a token that can let nobody else in.
func checkUsable(token *heddlev1.Token, now time.Time) error {
	switch expiry := token.GetExpiresAt().AsTime(); {
	case !now.Before(expiry):
		return refuseToken("the token expired at %s", expiry.Format(time.RFC3339))
	case token.GetUsesLeft() == 0:
		return refuseToken("the token has been used up")
	}
	return nil
}

func (ts *Tokens) spend(token *record.Token) {
	token.Status.UsesLeft--
	ts.put(token)
}

// kindOf returns the usual kind of token for whoever sent a request.
func kindOf(req *heddlev1.EnrolRequest) heddlev1.CallerKind {
	switch {
	case req.GetRunner():
		return heddlev1.CallerKind_CALLER_KIND_RUNNER
	case req.GetController():
		return heddlev1.CallerKind_CALLER_KIND_CONTROLLER
	}
	return heddlev1.CallerKind_CALLER_KIND_USER
}
