package textfile

import (
	"strings"
	"testing"
)

func TestAReportIsBounded(t *testing.T) {
	var report Report
	for line := range 2 * maxFaults {
		report.Addf(line, "wrong")
	}
	if lines := strings.Split(report.Err().Error(), "\n"); len(lines) != maxFaults+1 || !strings.Contains(lines[maxFaults], "only the first") {
		t.Errorf("got %d lines, the last %q", len(lines), lines[len(lines)-1])
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessFileIsRefused(t *testing.T) {
	if _, err := Read("f", endless{}); err == nil || !strings.Contains(err.Error(), "f: the file is larger than the limit") {
		t.Errorf("got %v", err)
	}
}
