// Package logorder owns the format of the output that says how an attempt's logs interleave, and
// the cut in a long log, which moves the places that it names. It does no I/O.
package logorder

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A log keeps its first MaxHead and its last MaxTail bytes.
const (
	MaxHead = 64 << 20
	MaxTail = 1 << 20
)

// Gap stands in a log for the bytes between those.
func Gap(omitted int64) []byte {
	return fmt.Appendf(nil, "\n[heddle: %d bytes are missing here; a log keeps its first %d MiB and its last %d MiB]\n",
		omitted, MaxHead>>20, MaxTail>>20)
}

// Entry says that a log comes next.
type Entry struct {
	Kind heddlev1.OutputKind
	// End is how many bytes had been written to it when its turn ended.
	End int64
}

// Line returns the entry as it is stored.
func (e Entry) Line() []byte { return fmt.Appendf(nil, "%s %d\n", words.Of(e.Kind), e.End) }

// Parse reads a line without its newline.
func Parse(line string) (_ Entry, ok bool) {
	name, number, _ := strings.Cut(line, " ")
	kind := heddlev1.OutputKind_value["OUTPUT_KIND_"+strings.ToUpper(name)]
	end, err := strconv.ParseInt(number, 10, 64)
	return Entry{heddlev1.OutputKind(kind), end}, kind != 0 && err == nil
}

// Offset is where the entry ends in its log as that is stored. receipt is nil for a live log,
// which has only its head.
func (e Entry) Offset(receipt *heddlev1.ArtifactReceipt) int64 {
	omitted := receipt.GetOmittedBytes()
	switch {
	case receipt == nil:
		return min(e.End, MaxHead)
	case e.End <= MaxHead || omitted == 0:
		return e.End
	}
	return max(MaxHead, e.End-omitted) + int64(len(Gap(omitted)))
}
