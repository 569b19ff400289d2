package policy

// hasNoSymlink cannot tell at once.
func hasNoSymlink(string) bool { return false }
