package logs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/controlplane/internal/bucket"
	"github.com/heddle-run/heddle/internal/base/disk"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// Each append is an object, named logs/ATTEMPT/KIND/OFFSET-SIZE.
	logFolder = "logs/"
	// A runner has one append under way for each log, and gathers output
	// meanwhile. Holding back the answer to a small one so bounds the requests.
	segmentPause     = time.Second
	fullSegmentBytes = 256 << 10
)

// Shared keeps live logs in a bucket, where the next controller finds all that
// was acknowledged. The folder has a copy of each that was used, and no byte
// that is not in the bucket.
type Shared struct {
	*Dir
	// ctx ends the removals that go on in the background.
	ctx    context.Context
	client *bucket.Client
	locks  [1024]sync.Mutex // by a hash of the log's name
}

// NewShared empties copies, since another controller may have appended since.
func NewShared(ctx context.Context, client *bucket.Client, copies string) (*Shared, error) {
	err := os.RemoveAll(copies)
	return &Shared{Dir: NewDir(copies), ctx: ctx, client: client}, err
}

func folderOf(attempt string, kind heddlev1.OutputKind) string {
	return logFolder + attempt + "/" + kind.String() + "/"
}

func (s *Shared) lock(attempt string, kind heddlev1.OutputKind) (unlock func()) {
	mu := &s.locks[crc32.ChecksumIEEE([]byte(folderOf(attempt, kind)))%uint32(len(s.locks))]
	mu.Lock()
	return mu.Unlock
}

// Append is Dir.Append, and counts only what is durable in the bucket.
func (s *Shared) Append(
	ctx context.Context, attempt string, kind heddlev1.OutputKind, offset int64, data []byte,
) (int64, error) {
	if offset > MaxBytes-int64(len(data)) {
		return 0, ErrTooLong
	}
	defer s.lock(attempt, kind)()
	size, err := s.load(ctx, attempt, kind)
	if err != nil || offset > size || offset+int64(len(data)) <= size {
		return size, err
	}
	data = data[size-offset:]
	name := fmt.Sprintf("%s%010d-%d", folderOf(attempt, kind), size, len(data))
	if err := s.client.Put(ctx, name, bytes.NewReader(data), int64(len(data))); err != nil {
		return 0, err
	}
	return s.Dir.Append(ctx, attempt, kind, size, data)
}

// Pause returns how long to hold back the answer to an append of this size.
func (s *Shared) Pause(size int) time.Duration {
	if size >= fullSegmentBytes {
		return 0
	}
	return segmentPause
}

// Open returns a log.
func (s *Shared) Open(ctx context.Context, attempt string, kind heddlev1.OutputKind) (*os.File, error) {
	// A log that has been copied can be read while an append waits for the bucket.
	if file, err := s.Dir.Open(ctx, attempt, kind); file != nil || err != nil {
		return file, err
	}
	defer s.lock(attempt, kind)()
	if _, err := s.load(ctx, attempt, kind); err != nil {
		return nil, err
	}
	return s.Dir.Open(ctx, attempt, kind)
}

// load makes sure of a log's copy, and returns its size.
func (s *Shared) load(ctx context.Context, attempt string, kind heddlev1.OutputKind) (size int64, err error) {
	path := s.path(attempt, kind)
	if info, err := os.Stat(path); err == nil {
		return info.Size(), nil
	}
	defer func() { err = disk.Explain(err, s.root) }()
	if err := s.makeFolder(attempt); err != nil {
		return 0, err
	}
	draft, err := os.OpenFile(path+".draft", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if size, err = s.download(ctx, folderOf(attempt, kind), draft); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	// Both mean that the attempt has ended meanwhile, and its log is being removed.
	if errors.Is(err, bucket.ErrNoObject) || errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return size, err
}

// download joins a log's segments, which overlap where a write was repeated.
func (s *Shared) download(ctx context.Context, folder string, into *os.File) (size int64, _ error) {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(bucket.Parallel)
	err := s.client.List(ctx, folder, func(segment bucket.Object) {
		start, _, _ := strings.Cut(segment.Name, "-")
		offset, err := strconv.ParseInt(start, 10, 64)
		if err != nil || offset > size || offset+segment.Size > MaxBytes {
			return
		}
		size = max(size, offset+segment.Size)
		group.Go(func() error {
			data, err := s.client.Get(groupCtx, folder+segment.Name, segment.Size)
			if err == nil {
				_, err = into.WriteAt(data, offset)
			}
			return err
		})
	})
	return size, errors.Join(err, group.Wait())
}

// Remove does not wait for the bucket. What it leaves there is garbage.
func (s *Shared) Remove(attempt string) error {
	if s.hasFolder(attempt) {
		go func() { _ = s.Erase(s.ctx, attempt) }()
	}
	return s.Dir.Remove(attempt)
}

// Erase deletes an attempt's logs.
func (s *Shared) Erase(ctx context.Context, attempt string) error {
	folder := logFolder + attempt + "/"
	var names []string
	err := s.client.List(ctx, folder, func(o bucket.Object) {
		if isSegment(o.Name) {
			names = append(names, o.Name)
		}
	})
	if err == nil {
		err = s.client.Delete(ctx, folder, names...)
	}
	return errors.Join(err, s.Dir.Erase(ctx, attempt))
}

// isSegment tells KIND/OFFSET-SIZE from what another prefix inside ours holds.
func isSegment(name string) bool {
	kind, segment, _ := strings.Cut(name, "/")
	return heddlev1.OutputKind_value[kind] != 0 && !strings.Contains(segment, "/")
}

// List returns the size of each attempt's logs.
func (s *Shared) List(ctx context.Context) (map[string]int64, error) {
	copies, err := s.Dir.List(ctx)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for attempt := range copies {
		sizes[attempt] = 0
	}
	return sizes, s.client.List(ctx, logFolder, func(o bucket.Object) {
		if attempt, name, _ := strings.Cut(o.Name, "/"); isSegment(name) && filepath.IsLocal(attempt) && attempt != "." {
			sizes[attempt] += o.Size
		}
	})
}

// Import copies the logs of a folder into the bucket.
func (s *Shared) Import(ctx context.Context, from *Dir) error {
	attempts, err := from.List(ctx)
	if err != nil {
		return err
	}
	for attempt := range attempts {
		for number := range heddlev1.OutputKind_name {
			kind := heddlev1.OutputKind(number)
			data, err := os.ReadFile(from.path(attempt, kind))
			if err == nil {
				_, err = s.Append(ctx, attempt, kind, 0, data)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
