package ledger

import (
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/tracing"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds the little that the ledger knows of traces. Their spans are made from the
// journal, outside the loop.

// Trace is how a run is traced. It is zero for one that is not.
type Trace struct {
	// ID and ParentSpanID are as in a Run, and Destination as in a record.Trace.
	ID, ParentSpanID, Destination string
}

func (rs *Runs) beginTrace(rec *record.Run, trace Trace) {
	if trace.ID == "" {
		return
	}
	rec.Status.TraceId = trace.ID
	rec.Status.ParentSpanId = trace.ParentSpanID
	rs.out.put(record.Table_TABLE_TRACES, record.RunKey(rec.GetNumber()), &record.Trace{Destination: trace.Destination})
}

// NoteTraced records how much of a run's trace has been sent. nil says all of it.
func (l *Ledger) NoteTraced(run uint64, progress *record.Trace) {
	if progress == nil {
		l.out.delete(record.Table_TABLE_TRACES, record.RunKey(run))
	} else {
		l.out.put(record.Table_TABLE_TRACES, record.RunKey(run), progress)
	}
}

// callsToTrace returns those of a result's model calls that are stored with its attempt.
func (r *run) callsToTrace(result *heddlev1.AttemptResult) []*heddlev1.ModelCall {
	if r.record.GetStatus().GetTraceId() == "" {
		return nil
	}
	calls := result.GetModelCalls()
	return calls[:min(len(calls), tracing.MaxModelCalls)]
}
