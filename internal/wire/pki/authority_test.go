package pki

import (
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestVerifyReadsNoClockButKnowsItsAuthorityAndTheUse(t *testing.T) {
	open := func(now time.Time) *Authority {
		a, err := OpenAuthority(filepath.Join(t.TempDir(), "authority.pem"), now)
		if err != nil {
			t.Fatal(err)
		}
		return a
	}
	// To this host, such a controller's clock is a year ahead.
	ahead := time.Now().AddDate(1, 0, 0)
	ours, other := open(ahead), open(ahead)
	config, err := ours.ServerTLS()
	if err != nil {
		t.Fatal(err)
	}
	memberDER, err := ours.SignMember("m", NewKey().Public(), ahead.Add(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	server, _ := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	member, _ := x509.ParseCertificate(memberDER)
	for _, tc := range []struct {
		name        string
		certificate *x509.Certificate
		authority   *Authority
		use         x509.ExtKeyUsage
		sound       bool
	}{
		{"the controller", server, ours, x509.ExtKeyUsageServerAuth, true},
		{"a member", member, ours, x509.ExtKeyUsageClientAuth, true},
		{"a member that poses as the controller", member, ours, x509.ExtKeyUsageServerAuth, false},
		{"another controller's member", member, other, x509.ExtKeyUsageClientAuth, false},
	} {
		if err := Verify(tc.certificate, tc.authority.cert, tc.use); (err == nil) != tc.sound {
			t.Errorf("%s: %v", tc.name, err)
		}
	}
}

func TestAClientThatCannotVerifyEd25519HasACertificateToo(t *testing.T) {
	authority, err := OpenAuthority(filepath.Join(t.TempDir(), "authority.pem"), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	config, err := authority.ServerTLS()
	if err != nil {
		t.Fatal(err)
	}
	hello := tls.ClientHelloInfo{
		ServerName: ServerName, SupportedVersions: []uint16{tls.VersionTLS13},
		SignatureSchemes: []tls.SignatureScheme{tls.ECDSAWithP256AndSHA256, tls.PSSWithSHA256},
	}
	if !slices.ContainsFunc(config.Certificates, func(c tls.Certificate) bool { return hello.SupportsCertificate(&c) == nil }) {
		t.Error("it has none")
	}
}
