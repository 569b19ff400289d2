// Package storage owns an admin's calls about what a controller keeps: backups, and
// garbage collection.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Backup writes the controller's archive. After an error, what was written is of no use.
func Backup(ctx context.Context, conn *caller.Conn, to io.Writer) (*heddlev1.BackupSummary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := heddlev1.NewStorageServiceClient(conn.BareWire()).Backup(ctx, &heddlev1.BackupRequest{})
	var summary *heddlev1.BackupSummary
	for err == nil {
		var piece *heddlev1.BackupResponse
		if piece, err = stream.Recv(); err == nil {
			summary = piece.GetSummary()
			_, err = to.Write(piece.GetData())
		}
	}
	if errors.Is(err, io.EOF) && summary != nil {
		return summary, nil
	}
	return nil, fmt.Errorf("no backup was made: %w", caller.FromStatus(err))
}

// CollectGarbage removes finished runs, and what only they needed.
func CollectGarbage(
	ctx context.Context, conn *caller.Conn, request *heddlev1.CollectGarbageRequest,
) (*heddlev1.CollectGarbageResponse, error) {
	return heddlev1.NewStorageServiceClient(conn.Wire()).CollectGarbage(ctx, request)
}
