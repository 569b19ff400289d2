package rig

// Apply has nothing to refuse here.
func (Refusal) Apply() error { return nil }
