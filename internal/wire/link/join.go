package link

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// JoinRequest says who wants to join, and where to keep the identity.
type JoinRequest struct {
	Token string
	// Name is the name that was asked for. Without one, the name in File is
	// kept, or else the controller starts from DefaultName.
	Name, DefaultName string
	// A person is neither of these.
	Runner, Controller bool
	File               string
}

// Join exchanges a token for an identity and saves it. If the file already
// holds the identity that this token gave, Join returns it without a call.
// A refusal is a gRPC status.
func Join(ctx context.Context, req JoinRequest) (*Identity, error) {
	token, err := pki.ParseToken(req.Token)
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	id, err := read(req.File)
	if errors.Is(err, fs.ErrNotExist) {
		// The key is saved first, so that trying again after a lost reply
		// spends no second use of the token.
		id = &Identity{Key: pki.NewKey(), file: req.File}
		err = id.save(req.File)
	}
	if err != nil {
		return nil, err
	}
	tokenDigest := digest.Of([]byte(token.String())).String()
	// A CI job's certificate is short, and its machine may come back with the same token.
	if id.TokenDigest == tokenDigest && (req.Runner || req.Controller || !id.ended()) {
		return id, nil
	}

	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, id.Key)
	if err != nil {
		return nil, err
	}
	pinned := &pin{digest: token.Authority}
	conn, _, err := dialTLS(token.Addresses, pinned.config())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := heddlev1.NewFleetServiceClient(conn).Enrol(ctx, &heddlev1.EnrolRequest{
		Secret:             token.Secret[:],
		CertificateRequest: request,
		Name:               cmp.Or(req.Name, id.Name, req.DefaultName),
		NameIsDefault:      req.Name == "",
		Runner:             req.Runner,
		Controller:         req.Controller,
	})
	if status.Code(err) == codes.Unavailable && !IsNoLeader(err) {
		where := strings.Join(token.Addresses, ", ")
		if pinned.mismatch.Load() && pinned.authority.Load() == nil {
			return nil, ToStatus(codes.Unauthenticated, errcode.TokenRefused.Wrap(
				fmt.Errorf("the server at %s is not the controller that made this token", where)))
		}
		return nil, status.Errorf(codes.Unavailable, "cannot reach the controller at %s (%s); check that it runs, "+
			"or start it with --advertise and make a new token", where, status.Convert(err).Message())
	}
	if err != nil {
		return nil, err
	}

	id.Name = reply.GetName()
	id.Certificate = reply.GetCertificate()
	id.Addresses = token.Addresses
	id.TokenDigest = tokenDigest
	id.Authority = pinned.authority.Load().Raw
	return id, id.save(req.File)
}

// pin trusts the one authority whose digest a token carries, and learns its
// certificate from the handshake.
type pin struct {
	digest    digest.Digest
	authority atomic.Pointer[x509.Certificate]
	mismatch  atomic.Bool
}

func (p *pin) config() *tls.Config {
	// The usual check needs the authority's certificate, which a token does not
	// hold, and a clock that is right. verify takes its place.
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: pki.ServerName, InsecureSkipVerify: true, VerifyConnection: p.verify,
	}
}

func (p *pin) verify(state tls.ConnectionState) error {
	chain := state.PeerCertificates
	authority := chain[len(chain)-1]
	if digest.Of(authority.Raw) != p.digest {
		p.mismatch.Store(true)
		return errors.New("its certificate authority is not the one in the token")
	}
	if err := pki.Verify(chain[0], authority, x509.ExtKeyUsageServerAuth); err != nil {
		return err
	}
	p.authority.Store(authority)
	return nil
}
