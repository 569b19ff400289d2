package auth

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/link"
)

var errSignedOut = link.ToStatus(codes.Unauthenticated, errcode.SignedOut.Wrap(errors.New("this session has ended")))

// BySocket is for the Unix socket, which only its owner can open. That is the admin, unless
// it is the team's page: that acts for whoever has signed in, and by itself only reads.
func BySocket(db *store.Store, owner string) Identify {
	return func(ctx context.Context) (ledger.Caller, error) {
		session, fromPage := link.SessionOf(ctx)
		switch {
		case !fromPage:
			return ledger.Caller{ID: ledger.AdminID, Name: owner, Kind: admin}, nil
		case session == "":
			return ledger.Caller{ID: "page", Name: "the page", Kind: viewer}, nil
		}
		var caller ledger.Caller
		err := db.View(func(r store.Reader) error {
			member, err := r.Member(ledger.PassHolder(session))
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			var valid bool
			if caller, valid = ledger.SignedIn(member, session, time.Now()); !valid {
				return errSignedOut
			}
			return nil
		})
		return caller, err
	}
}
