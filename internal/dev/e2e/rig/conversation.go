package rig

import (
	"compress/gzip"
	"io"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Conversation returns what the host's controller has stored of an attempt's, unpacked, or "".
func (h *Host) Conversation(attempt *heddlev1.Attempt) string {
	t := h.site.t
	t.Helper()
	for _, receipt := range attempt.GetReceipts() {
		if receipt.GetKind() != heddlev1.OutputKind_OUTPUT_KIND_CONVERSATION {
			continue
		}
		store, err := blob.Open(filepath.Join(h.State, "controller", "blobs"))
		Check(t, err)
		defer store.Close()
		d, err := digest.Parse(receipt.GetSha256())
		Check(t, err)
		packed, err := store.Open(d)
		Check(t, err)
		defer packed.Close()
		unpacked, err := gzip.NewReader(packed)
		Check(t, err)
		text, err := io.ReadAll(unpacked)
		Check(t, err)
		return string(text)
	}
	return ""
}
