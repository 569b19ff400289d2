package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

type service struct {
	heddlev1.UnimplementedBlobServiceServer
	store *blob.Store
	calls atomic.Int32 // that move content
}

func (s *service) FindMissingBlobs(_ context.Context, request *heddlev1.FindMissingBlobsRequest) (*heddlev1.FindMissingBlobsResponse, error) {
	var answer heddlev1.FindMissingBlobsResponse
	for _, raw := range request.GetSha256() {
		if !s.store.Has(digest.Digest(raw)) {
			answer.Sha256 = append(answer.Sha256, raw)
		}
	}
	return &answer, nil
}

func (s *service) UploadBlobs(stream heddlev1.BlobService_UploadBlobsServer) error {
	s.calls.Add(1)
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if first.GetAttempt() == "ended" {
		return status.Error(codes.FailedPrecondition, "the lease has ended")
	}
	if err := Receive(first, stream.Recv, s.store.NewBatch(), anyBlob); err != nil {
		return err
	}
	return stream.SendAndClose(&heddlev1.UploadBlobsResponse{})
}

func (s *service) DownloadBlobs(request *heddlev1.DownloadBlobsRequest, stream heddlev1.BlobService_DownloadBlobsServer) error {
	s.calls.Add(1)
	return Send(s.store, request.GetSha256(), stream.Send)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, dir string) *blob.Store {
	store, err := blob.Open(dir)
	check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// serve allows only half of gRPC's default message size.
func serve(t *testing.T, dir string) (Remote, *service) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server, s := grpc.NewServer(grpc.MaxRecvMsgSize(2<<20), grpc.MaxSendMsgSize(2<<20), grpc.WaitForHandlers(true)), &service{store: openStore(t, dir)}
	heddlev1.RegisterBlobServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return Remote{Client: heddlev1.NewBlobServiceClient(conn)}, s
}

func TestBlobsTravelBothWaysOnce(t *testing.T) {
	remote, server := serve(t, t.TempDir())
	src := blob.Memory{}
	var refs []digest.Ref
	for _, size := range []int{0, 1, 1, messageBytes - 1, messageBytes, messageBytes + 1, 5 << 20} {
		refs = append(refs, src.Add(bytes.Repeat([]byte{7}, size)))
	}
	for i := range pageDigests {
		refs = append(refs, src.Add(fmt.Append(nil, i)))
	}
	var digests []digest.Digest
	for _, ref := range refs {
		digests = append(digests, ref.Digest)
	}
	local := openStore(t, t.TempDir())
	for range 2 {
		check(t, remote.Upload(t.Context(), src, refs))
		check(t, remote.Fetch(t.Context(), local, digests))
		if calls := server.calls.Load(); calls != 4 {
			t.Errorf("got %d calls, want two pages each way", calls)
		}
	}
	for _, from := range []blob.Source{local, remote.Source(t.Context())} {
		for _, ref := range refs[:20] {
			if data, err := blob.Read(from, ref.Digest, ref.Size); err != nil || !bytes.Equal(data, src[ref.Digest]) {
				t.Errorf("blob of %d bytes: got %d, %v", ref.Size, len(data), err)
			}
		}
	}
	next := 0
	check(t, remote.Download(t.Context(), digests[:10], func(ref digest.Ref, _ io.Reader) error {
		if ref != refs[next] {
			t.Errorf("blob %d is %v", next, ref)
		}
		next++
		return nil
	}))
}

func TestFaultsKeepTheirStatus(t *testing.T) {
	dir := t.TempDir()
	remote, server := serve(t, dir)
	src := blob.Memory{}
	large := src.Add(make([]byte, 20<<20))
	if err := (Remote{Client: remote.Client, Attempt: "ended"}).Upload(t.Context(), src, []digest.Ref{large}); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("refused upload: got %v", err)
	}
	if err := remote.Upload(t.Context(), blob.Memory{}, []digest.Ref{large}); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("missing source: got %v", err)
	}
	if _, err := remote.Source(t.Context()).Open(large.Digest); status.Code(err) != codes.NotFound || !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("missing blob: got %v", err)
	}

	check(t, remote.Upload(t.Context(), src, []digest.Ref{large}))
	check(t, os.Truncate(filepath.Join(dir, "loose", large.Digest.String()), 3<<20))
	local := openStore(t, t.TempDir())
	err := remote.Fetch(t.Context(), local, []digest.Digest{large.Digest})
	if status.Code(err) != codes.DataLoss || !errors.Is(err, blob.ErrDamaged) || local.Has(large.Digest) || server.store.Has(large.Digest) {
		t.Errorf("damaged blob: got %v", err)
	}
	if code := status.Code(toStatus(fmt.Errorf("write: %w", unix.ENOSPC))); code != codes.ResourceExhausted {
		t.Errorf("full disk: got %v", code)
	}
}

func TestReceiveStoresNothingFromABadStream(t *testing.T) {
	good, d := digest.Of([]byte("good")), digest.Of([]byte("abc"))
	chunk := func(sum []byte, size int64, data string) *heddlev1.BlobChunk {
		return &heddlev1.BlobChunk{Sha256: sum, Size: size, Data: []byte(data)}
	}
	for _, tc := range []struct {
		want   string
		chunks []*heddlev1.BlobChunk
	}{
		{"damaged", []*heddlev1.BlobChunk{chunk(d[:], 3, "abd")}},
		{"damaged", []*heddlev1.BlobChunk{chunk(d[:], 0, "")}},
		{"shorter", []*heddlev1.BlobChunk{chunk(d[:], 3, "ab")}},
		{"shorter", []*heddlev1.BlobChunk{chunk(d[:], 3, "ab"), chunk(d[:], 3, "c")}},
		{"longer", []*heddlev1.BlobChunk{chunk(d[:], 3, "ab"), chunk(nil, 0, "cd")}},
		{"longer", []*heddlev1.BlobChunk{chunk(d[:], -1, "")}},
		{"32 bytes", []*heddlev1.BlobChunk{chunk(nil, 0, "stray")}},
		{"limit of 4.0 GiB", []*heddlev1.BlobChunk{chunk(d[:], blob.MaxBytes+1, "")}},
	} {
		store := openStore(t, t.TempDir())
		first := &heddlev1.UploadBlobsRequest{Chunks: append([]*heddlev1.BlobChunk{chunk(good[:], 4, "good")}, tc.chunks...)}
		err := Receive(first, func() (*heddlev1.UploadBlobsRequest, error) { return nil, io.EOF },
			store.NewBatch(), anyBlob)
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), tc.want) || store.Has(good) {
			t.Errorf("%v: got %v, want %q", tc.chunks, err, tc.want)
		}
	}
}

func anyBlob(digest.Digest) error { return nil }
