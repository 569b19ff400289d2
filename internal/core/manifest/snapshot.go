package manifest

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// SnapshotBlobs returns the blobs that snap names beside its tree. That of its
// included files is a changeset, which names further ones.
func SnapshotBlobs(snap *heddlev1.Snapshot) ([]digest.Digest, error) {
	return ParseDigests(append([]string{
		snap.GetIgnoreSha256(), snap.GetUncommittedSha256(), snap.GetSubmodulesSha256(),
		snap.GetIncludedSha256(), snap.GetOrderSha256(), snap.GetHistory().GetRepositorySha256(),
	}, snap.GetHistory().GetPacksSha256()...)...)
}

// ParseDigests reads fields of a snapshot, and passes over those that are not set.
func ParseDigests(fields ...string) ([]digest.Digest, error) {
	var digests []digest.Digest
	for _, text := range fields {
		if text == "" {
			continue
		}
		d, err := digest.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("read the snapshot: %w", err)
		}
		digests = append(digests, d)
	}
	return digests, nil
}

// MarshalOrder encodes the Order of a snapshot's files, which are sorted by path.
func MarshalOrder(files Changeset) []byte {
	data := make([]byte, 0, 2*len(files))
	for _, e := range files {
		data = binary.AppendUvarint(data, uint64(e.Order))
	}
	return data
}

// UnmarshalOrder gives each of files its Order. Without data they have none.
func UnmarshalOrder(data []byte, files Changeset) error {
	if len(data) == 0 {
		return nil
	}
	for i := range files {
		order, size := binary.Uvarint(data)
		if size <= 0 {
			return errors.New("the snapshot's order in time does not cover its files")
		}
		files[i].Order = uint32(order)
		data = data[size:]
	}
	return nil
}
