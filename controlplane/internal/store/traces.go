package store

import (
	"bytes"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// Traces returns up to limit of those that have spans to send, from the run after a number.
func (r Reader) Traces(after uint64, limit int) (page []record.Keyed[*record.Trace], err error) {
	err = scan(r, record.Table_TABLE_TRACES, nil, record.RunKey(after+1), func(key []byte, t *record.Trace) bool {
		page = append(page, record.Keyed[*record.Trace]{Key: bytes.Clone(key), Value: t})
		return len(page) != limit
	})
	return page, err
}
