package landlock

// ABI is a version of Landlock. Each can limit more than the one before.
type ABI int

// The versions that make a difference to a task.
const (
	// Oldest is the first that lets a file move to another folder, which every build does.
	Oldest        ABI = 2
	LimitsLength  ABI = 3
	LimitsSignals ABI = 6
	LimitsSockets ABI = 9
)
