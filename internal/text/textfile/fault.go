package textfile

import (
	"fmt"
	"slices"
	"strings"
)

// maxFaults is more than anybody reads, and bounds what bad input can cost.
const maxFaults = 1000

// Fault is one thing that is wrong with a file.
type Fault struct {
	File string
	// Line counts from 1. It is zero for a fault of the whole file.
	Line    int
	Message string
}

func (f Fault) Error() string {
	switch {
	case f.File == "":
		return f.Message
	case f.Line == 0:
		return f.File + ": " + f.Message
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
}

// Faults is everything that is wrong with a file, one fault a line.
type Faults []Fault

func (fs Faults) Error() string {
	lines := make([]string, len(fs))
	for i, f := range fs {
		lines[i] = f.Error()
	}
	return strings.Join(lines, "\n")
}

// Report collects the faults of one file.
type Report struct {
	File     string
	faults   Faults
	seen     map[Fault]bool
	overflow bool
}

// Addf records a fault, unless the same one is on record.
func (r *Report) Addf(line int, format string, args ...any) {
	if len(r.faults) == maxFaults {
		r.overflow = true
		return
	}
	f := Fault{File: r.File, Line: line, Message: fmt.Sprintf(format, args...)}
	if r.seen == nil {
		r.seen = map[Fault]bool{}
	}
	if !r.seen[f] {
		r.seen[f] = true
		r.faults = append(r.faults, f)
	}
}

// Full reports whether faults are being dropped, so that a caller can skip the
// work of placing more.
func (r *Report) Full() bool { return r.overflow }

// Faults returns what is on record, sorted by line.
func (r *Report) Faults() Faults {
	faults := slices.Clone(r.faults)
	slices.SortStableFunc(faults, func(a, b Fault) int { return a.Line - b.Line })
	if r.overflow {
		faults = append(faults, Fault{File: r.File, Message: fmt.Sprintf("only the first %d faults are shown", maxFaults)})
	}
	return faults
}

// Err returns the Faults, or nil if there are none.
func (r *Report) Err() error {
	if len(r.faults) == 0 {
		return nil
	}
	return r.Faults()
}
