//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

var table [][]string

func TestMain(m *testing.M) {
	status := rig.Main(m)
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "\nWORK\tMEDIAN\tBASELINE\tFIGURE\tTARGET\t")
	for _, row := range table {
		fmt.Fprintln(out, strings.Join(row, "\t"))
	}
	out.Flush()
	os.Exit(status)
}

func median[T ~int64 | ~float64](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// compare times the work and its baseline in turns, after a round to warm up.
func compare(b *testing.B, name string, most float64, work, baseline func() time.Duration) {
	syscall.Sync() // What was written before, the binary for one, would slow the flushes down.
	work()
	baseline()
	var ours, theirs []time.Duration
	for b.Loop() {
		ours, theirs = append(ours, work()), append(theirs, baseline())
	}
	ratio := float64(median(ours)) / float64(median(theirs))
	b.ReportMetric(float64(median(ours)), "ns/op")
	b.ReportMetric(ratio, "ratio")
	const precision = 100 * time.Microsecond
	table = append(table, []string{
		name, median(ours).Round(precision).String(), median(theirs).Round(precision).String(),
		fmt.Sprintf("%.2f ×", ratio), fmt.Sprintf("at most %g ×", most), verdict(ratio <= most),
	})
}

func atMost(name string, figure, most float64, unit string) {
	table = append(table, []string{name, "", "", fmt.Sprintf("%.1f %s", figure, unit), fmt.Sprintf("at most %g", most), verdict(figure <= most)})
}

func atLeast(name string, figure, least float64, unit string) {
	table = append(table, []string{name, "", "", fmt.Sprintf("%.0f %s", figure, unit), fmt.Sprintf("at least %g", least), verdict(figure >= least)})
}
