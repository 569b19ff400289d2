package link

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/wire/pki"
)

// Export writes the identity into a folder, as any gRPC library reads it. It returns the certificate.
// answered is the address at which the controller has just been reached.
func (id *Identity) Export(dir, answered string) (*x509.Certificate, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	certificate, err := x509.ParseCertificate(id.Certificate)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(id.Key)
	if err != nil {
		return nil, err
	}
	// Another server's key.pem would be lost for good.
	if _, err := os.Stat(filepath.Join(dir, "tls-name")); err != nil {
		for _, name := range []string{"ca.pem", "cert.pem", "key.pem", "address", "addresses"} {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return nil, fmt.Errorf("it has a %s that is not from an earlier export; choose a folder of its own", name)
			}
		}
	}
	files := map[string][]byte{
		"ca.pem":    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Authority}),
		"cert.pem":  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate}),
		"key.pem":   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"address":   []byte(answered + "\n"),
		"addresses": []byte(strings.Join(id.Addresses, "\n") + "\n"),
		"tls-name":  []byte(pki.ServerName + "\n"),
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		// In a project, the key must get into neither a commit nor a snapshot.
		files[".gitignore"] = []byte("*\n")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for name, content := range files {
		if err := disk.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	return certificate, nil
}

// AddressOf returns the identity's own address that leads to an IP address and port, since a
// host's name may outlast its number.
func (id *Identity) AddressOf(ctx context.Context, reached string) string {
	id.mu.Lock()
	addresses := id.Addresses
	id.mu.Unlock()
	if slices.Contains(addresses, reached) {
		return reached
	}
	for _, address := range addresses {
		host, port, _ := net.SplitHostPort(address)
		numbers, _ := net.DefaultResolver.LookupHost(ctx, host)
		if slices.ContainsFunc(numbers, func(number string) bool { return net.JoinHostPort(number, port) == reached }) {
			return address
		}
	}
	return reached
}
