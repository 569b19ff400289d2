package caller

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strings"
	"time"
	"unicode"

	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
)

// joinTimeout is a little more than it takes to give up on a silent address.
const joinTimeout = 8 * time.Second

// Login exchanges a token for the identity that later calls from home use.
func Login(ctx context.Context, homeDir home.Dir, token string) (*link.Identity, error) {
	return join(ctx, homeDir, strings.TrimSpace(token), homeDir.LoginFile())
}

// Export writes the login for another gRPC client, and returns when its certificate ends.
// It connects first, which renews a certificate that is due and finds an address that answers.
func (c *Conn) Export(ctx context.Context, dir string) (time.Time, error) {
	if c.onSocket {
		return time.Time{}, Invalid("there is no login to export; give a token from `heddle token create --kind user`")
	}
	if err := c.Connect(ctx); err != nil {
		return time.Time{}, err
	}
	var answered peer.Peer
	if _, err := c.FleetService().GetController(ctx, &heddlev1.GetControllerRequest{}, grpc.Peer(&answered)); err != nil {
		return time.Time{}, FromStatus(err)
	}
	certificate, err := c.identity.Export(dir, c.identity.AddressOf(ctx, answered.Addr.String()))
	if err != nil {
		return time.Time{}, Invalid("cannot export the login to %s: %w", dir, err)
	}
	return certificate.NotAfter, nil
}

// Logout forgets the login, and reports whether there was one.
func Logout(homeDir home.Dir) (bool, error) {
	_, unreadable := link.Load(homeDir.LoginFile())
	if err := os.Remove(homeDir.LoginFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	return !errors.Is(unreadable, fs.ErrNotExist), nil
}

func join(ctx context.Context, homeDir home.Dir, token, file string) (*link.Identity, error) {
	// Two commands that start together must not each spend a use of the token.
	unlock, err := homeDir.Lock(ctx, file)
	if err != nil {
		return nil, err
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	identity, err := link.Join(ctx, link.JoinRequest{Token: token, DefaultName: userName(), File: file})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, Unreachable("the controller that made this token did not answer within %v; check that it runs",
			joinTimeout)
	}
	return identity, FromStatus(err)
}

func userName() string {
	if account, err := user.Current(); err == nil {
		parts := strings.FieldsFunc(account.Username, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.'
		})
		if name := strings.TrimLeft(strings.Join(parts, "-"), ".-"); name != "" {
			return name
		}
	}
	return fmt.Sprint("user-", os.Getuid())
}
