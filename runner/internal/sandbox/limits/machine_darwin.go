package limits

// Machine has no limits where there is no sandbox.
type Machine struct{ Threads Threads }

// Open returns one.
func Open() *Machine { return &Machine{} }

// KilledForMemory cannot tell.
func (*Machine) KilledForMemory() bool { return false }

// CountsPerNamespace is false without namespaces.
func CountsPerNamespace() bool { return false }
