package login

import (
	"errors"
	"os"
)

// macOS has no sandbox, so no launch has a copy there.

func takeLease(*os.File) error { return errors.ErrUnsupported }
func hasLease(*os.File) bool   { return false }
func dropLease(*os.File)       {}
