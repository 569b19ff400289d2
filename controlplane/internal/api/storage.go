package api

import (
	"bufio"
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/backup"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/sweep"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const backupChunkBytes = 512 << 10

type storageService struct {
	heddlev1.UnimplementedStorageServiceServer
	sweeper *sweep.Sweeper
	backups *backup.Source
}

// CollectGarbage implements StorageService.
func (s *storageService) CollectGarbage(
	ctx context.Context, req *heddlev1.CollectGarbageRequest,
) (*heddlev1.CollectGarbageResponse, error) {
	age := req.GetOlderThan().AsDuration()
	if age < 0 {
		return nil, refusal.Invalid("the age is negative")
	}
	policy := gc.Policy{Before: time.Now().Add(-age), Keep: int(req.GetKeep())}
	if req.GetOlderThan() == nil && req.Keep == nil {
		policy = s.sweeper.RetentionPolicy()
	}
	return s.sweeper.Collect(ctx, auth.CallerOf(ctx), policy, req.GetDryRun())
}

// Backup implements StorageService.
func (s *storageService) Backup(_ *heddlev1.BackupRequest, wire heddlev1.StorageService_BackupServer) error {
	ctx := wire.Context()
	summary, err := s.backups.Write(ctx, auth.CallerOf(ctx), bufio.NewWriterSize(backupWriter{wire}, backupChunkBytes))
	if err != nil {
		return err
	}
	return wire.Send(&heddlev1.BackupResponse{Summary: summary})
}

type backupWriter struct {
	wire heddlev1.StorageService_BackupServer
}

func (w backupWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, backupChunkBytes) {
		if err := w.wire.Send(&heddlev1.BackupResponse{Data: bytes.Clone(chunk)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
