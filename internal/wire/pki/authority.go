// Package pki owns the controller's certificate authority, the keys of those
// who join it, and the format of join tokens.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
)

// ServerName is in every controller's certificate. Trust comes from the pinned
// authority, so a controller can change its address and keep its runners.
const ServerName = "controller.heddle.invalid"

const (
	authorityLifetime = 20 * 365 * 24 * time.Hour
	// backdate is for other programs, such as grpcurl, on a host whose clock is behind.
	backdate = 7 * 24 * time.Hour
)

// Authority signs the certificates of one controller and its members.
type Authority struct {
	cert *x509.Certificate
	key  crypto.PrivateKey
	pem  []byte
}

// OpenAuthority loads the authority in file, and makes one if there is no file.
func OpenAuthority(file string, now time.Time) (*Authority, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = newAuthority(now)
		if err == nil {
			err = disk.WriteFile(file, data, 0o600)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the certificate authority: %w", err)
	}
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, fmt.Errorf("the certificate authority %s is damaged: %w; restore it, "+
			"or remove it and join every runner and user again", file, err)
	}
	return &Authority{cert: pair.Leaf, key: pair.PrivateKey, pem: data}, nil
}

func newAuthority(now time.Time) ([]byte, error) {
	key := NewKey()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Heddle authority " + rand.Text()[:8]},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), nil
}

// NewKey returns a fresh private key.
func NewKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

// PEM returns the authority with its key, as its file holds them.
func (a *Authority) PEM() []byte { return a.pem }

// Digest is what a join token pins.
func (a *Authority) Digest() digest.Digest { return digest.Of(a.cert.Raw) }

// Derive returns a secret for some purpose that lasts as long as the authority, and
// is the same wherever that is.
func (a *Authority) Derive(purpose string) ([]byte, error) {
	private, err := x509.MarshalPKCS8PrivateKey(a.key)
	if err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, private, nil, purpose, sha256.Size)
}

// ServerTLS returns the controller's side of mutual TLS. A client certificate
// is optional at this level, because enrolment is how one is got. One that has
// ended gets through, so that its holder can be told in words.
func (a *Authority) ServerTLS() (*tls.Config, error) {
	// BoringSSL, which gRPC for Python, Ruby and C++ is built on, does not offer to verify Ed25519.
	common, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return a.controllerTLS("", tls.RequestClientCert, x509.ExtKeyUsageClientAuth, NewKey(), common)
}

// PeerTLS returns both sides of mutual TLS between the nodes of a cluster. Only a
// holder of the authority's key has a certificate for serving, so a member's will not do.
func (a *Authority) PeerTLS(name string) (*tls.Config, error) {
	return a.controllerTLS(name, tls.RequireAnyClientCert, x509.ExtKeyUsageServerAuth, NewKey())
}

// controllerTLS has a certificate for each key. A client gets the first that it can verify.
func (a *Authority) controllerTLS(
	name string, asks tls.ClientAuthType, theirUse x509.ExtKeyUsage, keys ...crypto.Signer,
) (*tls.Config, error) {
	var certificates []tls.Certificate
	for _, key := range keys {
		cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
			Subject:     pkix.Name{CommonName: name},
			DNSNames:    []string{ServerName},
			NotBefore:   a.cert.NotBefore,
			NotAfter:    a.cert.NotAfter,
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, a.cert, key.Public(), a.key)
		if err != nil {
			return nil, fmt.Errorf("sign the controller's certificate: %w", err)
		}
		certificates = append(certificates, tls.Certificate{Certificate: [][]byte{cert, a.cert.Raw}, PrivateKey: key})
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: certificates,
		ClientAuth:   asks,
		// VerifyConnection takes the place of the usual check.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 {
				return nil
			}
			return Verify(state.PeerCertificates[0], a.cert, theirUse)
		},
	}, nil
}

// SignMember returns a client certificate in DER. It proves only the key:
// what its holder may do is in the controller's records.
func (a *Authority) SignMember(name string, key crypto.PublicKey, until time.Time) ([]byte, error) {
	return x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   a.cert.NotBefore,
		NotAfter:    until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, a.cert, key, a.key)
}

// MemberID names the holder of a public key, given as a SubjectPublicKeyInfo.
func MemberID(publicKeyInfo []byte) string { return digest.Of(publicKeyInfo).String() }

// Verify checks that authority signed a certificate for this use. It reads no
// clock: a controller's certificate lasts as long as its authority, and only the
// controller judges whether a member's has ended.
func Verify(certificate, authority *x509.Certificate, use x509.ExtKeyUsage) error {
	roots := x509.NewCertPool()
	roots.AddCert(authority)
	_, err := certificate.Verify(x509.VerifyOptions{
		Roots: roots, KeyUsages: []x509.ExtKeyUsage{use}, CurrentTime: certificate.NotBefore,
	})
	return err
}
