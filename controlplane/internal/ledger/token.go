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
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// tokenMemory is how long after its expiry a token is still told from one that never was.
const tokenMemory = 30 * 24 * time.Hour

// CreateToken records a join token. Only the digest of its secret is kept.
func (l *Ledger) CreateToken(now time.Time, caller Caller, req *heddlev1.CreateTokenRequest) *heddlev1.Token {
	sum := digest.Of(req.GetSecret())
	if l.tokens[string(sum[:])] == nil {
		l.forgetTokens(now)
		l.putToken(&record.Token{SecretSha256: sum[:], Status: &heddlev1.Token{
			Id: ShortID(sum.String()), Kind: req.GetKind(), UsesLeft: req.GetUses(), Labels: req.GetLabels(), Name: req.GetName(),
			ExpiresAt: timestamppb.New(now.Add(req.GetTtl().AsDuration())), CreatedBy: caller.Name,
		}})
	}
	return proto.CloneOf(l.tokens[string(sum[:])].GetStatus())
}

func (l *Ledger) putToken(token *record.Token) {
	l.tokens[string(token.GetSecretSha256())] = token
	l.out.put(record.Table_TABLE_TOKENS, token.GetSecretSha256(), token)
}

func (l *Ledger) forgetTokens(now time.Time) {
	for _, key := range slices.Sorted(maps.Keys(l.tokens)) {
		if now.Sub(l.tokens[key].GetStatus().GetExpiresAt().AsTime()) > tokenMemory && !l.out.full() {
			delete(l.tokens, key)
			l.out.delete(record.Table_TABLE_TOKENS, []byte(key))
		}
	}
}

// Tokens lists the tokens, the first to expire first.
func (l *Ledger) Tokens() (tokens []*heddlev1.Token) {
	for _, token := range l.tokens {
		tokens = append(tokens, proto.CloneOf(token.GetStatus()))
	}
	slices.SortFunc(tokens, func(a, b *heddlev1.Token) int {
		return cmp.Or(a.GetExpiresAt().AsTime().Compare(b.GetExpiresAt().AsTime()), strings.Compare(a.GetId(), b.GetId()))
	})
	return tokens
}

// RevokeToken keeps anyone else from joining with a token. Those who have stay.
func (l *Ledger) RevokeToken(prefix string) (*heddlev1.Token, error) {
	var matches []*record.Token
	for _, token := range l.tokens {
		if prefix != "" && strings.HasPrefix(token.GetStatus().GetId(), prefix) {
			matches = append(matches, token)
		}
	}
	if len(matches) != 1 {
		return nil, refusal.New(refusal.ErrNotFound, "%.20q matches %s; `heddle token list` shows their ids", prefix, words.Count(len(matches), "token"))
	}
	if token := matches[0]; !token.GetStatus().GetRevoked() {
		token.Status.Revoked = true
		l.putToken(token)
	}
	return proto.CloneOf(matches[0].GetStatus()), nil
}
