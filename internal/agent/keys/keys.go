// Package keys owns the model keys of this host: one file for each variable, in
// a folder that only its owner can open.
package keys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/textfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxBytes is the size of the longest key.
const maxBytes = 16 << 10

// Dir is the folder of saved keys. Empty is none.
type Dir string

// Lookup returns the key in this process's variable of that name, or else the
// saved one. It is empty if there is neither.
func (d Dir) Lookup(variable string) (string, error) {
	if err := roster.CheckKeyEnv(variable); err != nil {
		return "", err
	}
	if key := strings.TrimSpace(os.Getenv(variable)); key != "" || d == "" {
		return key, nil
	}
	key, err := readFile(d.file(variable))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the key %s: %w", variable, err)
	}
	return strings.TrimSpace(key), nil
}

// readFile takes a key's file as Save writes it, or as a person does.
func readFile(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return textfile.Read(name, file)
}

// Save keeps a key under its variable's name.
func (d Dir) Save(variable, key string) error {
	if err := roster.CheckKeyEnv(variable); err != nil {
		return err
	}
	key = strings.TrimSpace(key)
	switch {
	case key == "":
		return fmt.Errorf("the key for %s is empty", variable)
	case len(key) > maxBytes || strings.ContainsFunc(key, func(r rune) bool { return r > unicode.MaxASCII || r <= ' ' }):
		return fmt.Errorf("the key for %s is not one word of at most %d bytes; give the key alone", variable, maxBytes)
	case strings.HasPrefix(key, variable+"=") || strings.ContainsAny(key[:1], `"'`):
		return fmt.Errorf("the key for %s has quotes or its variable's name around it; give the key alone", variable)
	}
	err := os.MkdirAll(string(d), 0o700)
	if err == nil {
		err = disk.WriteFile(d.file(variable), []byte(key+"\n"), 0o600)
	}
	if err != nil {
		return fmt.Errorf("save the key %s: %w", variable, err)
	}
	return nil
}

// Remove forgets a saved key, and reports whether there was one.
func (d Dir) Remove(variable string) (bool, error) {
	if err := roster.CheckKeyEnv(variable); err != nil {
		return false, err
	}
	err := os.Remove(d.file(variable))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (d Dir) file(variable string) string { return filepath.Join(string(d), variable) }

// For returns a producer's key, which is empty if it needs none. host is this
// machine's name for the error.
func (d Dir) For(p *heddlev1.Producer, host string) (string, error) {
	if p.GetKeyEnv() == "" {
		return "", nil
	}
	key, err := d.Lookup(p.GetKeyEnv())
	if err == nil && key == "" {
		err = fmt.Errorf("%[1]s is not set on %[2]s; set it there, or save it there with `heddle producer key %[1]s`",
			p.GetKeyEnv(), host)
	}
	return key, err
}
