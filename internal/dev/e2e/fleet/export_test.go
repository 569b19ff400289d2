package fleet

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAnExportedLoginServesAnOrdinaryTLSClient(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	ada := site.Host("ada")
	refused := func(want string, args ...string) {
		t.Helper()
		process := ada.Start(args...)
		process.Expect(2)
		rig.Mentions(t, "the refusal", process.Log(), want)
	}
	refused("TOKEN is missing", "login")
	refused("no login to export", "login", "--export", "login")
	ada.Heddle("login", controller.Token("user"))
	ada.Write("web/key.pem", "Another's.")
	refused("choose a folder of its own", "login", "--export", "web")
	ada.Heddle("login", "--export", "login")
	ada.Heddle("login", "--export", "login")

	file := func(name string) string { return filepath.Join(ada.Project, "login", name) }
	if key, err := os.Stat(file("key.pem")); err != nil || key.Mode().Perm() != 0o600 || ada.Read("login/.gitignore") != "*\n" {
		t.Errorf("the key is not kept private: %v, %v", key, err)
	}
	pair, err := tls.LoadX509KeyPair(file("cert.pem"), file("key.pem"))
	rig.Check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ada.Read("login/ca.pem")))
	config := &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: strings.TrimSpace(ada.Read("login/tls-name")),
	}
	conn, err := grpc.NewClient(strings.TrimSpace(ada.Read("login/address")),
		grpc.WithTransportCredentials(credentials.NewTLS(config)))
	rig.Check(t, err)
	defer conn.Close()
	_, err = heddlev1.NewRunServiceClient(conn).ListRuns(t.Context(), &heddlev1.ListRunsRequest{})
	rig.Check(t, err)
}
