package link

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
)

// RunnerIdentityFile is where a runner with this state folder keeps its Identity.
func RunnerIdentityFile(dir string) string { return filepath.Join(dir, "identity.json") }

// Identity is a runner's or a user's membership of one controller.
type Identity struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
	// TokenDigest lets a start-up script pass the same, spent token every time.
	TokenDigest string             `json:"token_sha256"`
	Authority   []byte             `json:"authority"`
	Certificate []byte             `json:"certificate"`
	Key         ed25519.PrivateKey `json:"key"`

	file string
	// mu guards Certificate and Addresses once the identity has dialled.
	mu sync.Mutex
	// book is that of its latest connection.
	book *addressBook
}

// Load reads the identity that Join saved. The error matches fs.ErrNotExist
// if there is none.
func Load(file string) (*Identity, error) {
	id, err := read(file)
	if err == nil && id.Certificate == nil {
		return nil, fmt.Errorf("%s holds a key that never joined: %w", file, fs.ErrNotExist)
	}
	return id, err
}

func read(file string) (*Identity, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	id := &Identity{file: file}
	if err := json.Unmarshal(data, id); err != nil || len(id.Key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("the credentials in %s are damaged; remove the file and join again with a new token", file)
	}
	return id, nil
}

func (id *Identity) save(file string) error {
	data, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return disk.WriteFile(file, data, 0o600)
}

func (id *Identity) ended() bool {
	certificate, err := x509.ParseCertificate(id.Certificate)
	return err == nil && time.Now().After(certificate.NotAfter)
}

// Dial connects to the controller over mutual TLS.
func (id *Identity) Dial() (*grpc.ClientConn, error) {
	config := (&pin{digest: digest.Of(id.Authority)}).config()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		id.mu.Lock()
		defer id.mu.Unlock()
		return &tls.Certificate{Certificate: [][]byte{id.Certificate}, PrivateKey: id.Key}, nil
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	conn, book, err := dialTLS(id.Addresses, config)
	id.book = book
	return conn, err
}
