// Package bucket owns the controller's place in an S3 bucket: reaching it, and
// keeping blobs there. An object is written once, under a name that is never
// used again, so a late delete cannot hit a newer write.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/files/blob"
)

const (
	// Parallel is how many requests one job has under way.
	Parallel = 16
	// patience is how long a store may make no progress before it counts as away.
	patience = 20 * time.Second
	// slowest is the rate, in bytes a second, that an upload is given time for.
	slowest = 128 << 10
)

// ErrNoObject means that the bucket answered, and has no such object.
var ErrNoObject = errors.New("no such object")

// Client reaches the objects under one prefix. Every error of a request but
// ErrNoObject matches blob.ErrUnavailable.
type Client struct {
	s3             *s3.Client
	bucket, prefix string
	endpoint       string
}

// NewClient calls nobody.
func NewClient(ctx context.Context, location string) (*Client, error) {
	rest, isS3 := strings.CutPrefix(location, "s3://")
	name, prefix, _ := strings.Cut(rest, "/")
	prefix = strings.Trim(prefix, "/")
	if !isS3 || name == "" || strings.ContainsAny(name, "@:") || strings.ContainsAny(rest, "?#") ||
		path.Clean("/"+prefix) != "/"+prefix {
		return nil, errors.New("--blobs must have the form s3://BUCKET/PREFIX; " +
			"the endpoint and the keys come from the AWS_* variables")
	}
	client, endpoint, err := newS3(ctx)
	if err != nil {
		return nil, err
	}
	return &Client{s3: client, bucket: name, prefix: strings.TrimPrefix(prefix+"/", "/"), endpoint: endpoint}, nil
}

// Location is the same for every spelling of one place.
func (c *Client) Location() string { return strings.TrimSuffix("s3://"+c.bucket+"/"+c.prefix, "/") }

// explain must not wrap err: a connection that was cut is not a blob's end.
func (c *Client) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return fmt.Errorf("the blob store %w: the call was given up", blob.ErrUnavailable)
	}
	cause := err.Error()
	if missing, ok := errors.AsType[noKeysError](err); ok {
		cause = "it needs keys, and there are none; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
			"or AWS_PROFILE, or give this machine a role (" + missing.Error() + ")"
	} else if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		cause = refusal.ErrorCode()
		switch cause {
		case "NoSuchKey":
			return ErrNoObject
		case "NoSuchBucket":
			cause = "there is no such bucket; create it"
		case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
			cause = "it refuses the keys (" + cause + "); check the AWS_* variables, or the profile or role"
		case "AccessDenied":
			cause = "access is denied; the keys must be allowed to list, get, put and delete there"
		case "PermanentRedirect", "AuthorizationHeaderMalformed":
			cause = "the bucket is in another region; set AWS_REGION"
		default:
			cause += " " + refusal.ErrorMessage()
		}
	} else if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		cause = "it does not answer"
	} else if unsent, ok := errors.AsType[*url.Error](err); ok {
		cause = unsent.Err.Error()
	}
	return fmt.Errorf("the blob store %s at %s %w: %s", c.Location(), c.endpoint, blob.ErrUnavailable, cause)
}

// Put returns once the object is durable.
func (c *Client) Put(ctx context.Context, name string, content io.ReadSeeker, size int64) error {
	return c.explain(ctx, c.put(ctx, name, &s3.PutObjectInput{Body: content, ContentLength: &size}))
}

func (c *Client) put(ctx context.Context, name string, input *s3.PutObjectInput) error {
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(*input.ContentLength/slowest)*time.Second)
	defer cancel()
	input.Bucket, input.Key = &c.bucket, new(c.prefix+name)
	_, err := c.s3.PutObject(ctx, input)
	return err
}

// Open starts reading an object.
func (c *Client) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	request, cancel := context.WithCancel(ctx)
	stalled := time.AfterFunc(patience, cancel)
	defer stalled.Stop()
	reply, err := c.s3.GetObject(request, &s3.GetObjectInput{Bucket: &c.bucket, Key: new(c.prefix + name)})
	if err != nil {
		cancel()
		return nil, c.explain(ctx, err)
	}
	return &download{body: reply.Body, stalled: stalled, cancel: cancel, explain: func(err error) error {
		return c.explain(ctx, err)
	}}, nil
}

type download struct {
	body    io.ReadCloser
	stalled *time.Timer
	cancel  context.CancelFunc
	explain func(error) error
}

func (d *download) Read(p []byte) (int, error) {
	d.stalled.Reset(patience)
	defer d.stalled.Stop()
	n, err := d.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.explain(err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.cancel()
	return d.body.Close()
}

// Get returns an object's first limit bytes.
func (c *Client) Get(ctx context.Context, name string, limit int64) ([]byte, error) {
	content, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, limit))
}

// Object is one entry of a listing.
type Object struct {
	// Name is what follows the folder that was listed.
	Name    string
	Size    int64
	Written time.Time
}

// List visits the objects in and below a folder, which ends in a slash, by name.
func (c *Client) List(ctx context.Context, folder string, visit func(Object)) error {
	pages := s3.NewListObjectsV2Paginator(c.s3, &s3.ListObjectsV2Input{Bucket: &c.bucket, Prefix: new(c.prefix + folder)})
	for pages.HasMorePages() {
		request, cancel := context.WithTimeout(ctx, patience)
		page, err := pages.NextPage(request)
		cancel()
		if err != nil {
			return c.explain(ctx, err)
		}
		for _, o := range page.Contents {
			visit(Object{
				Name:    strings.TrimPrefix(aws.ToString(o.Key), c.prefix+folder),
				Size:    aws.ToInt64(o.Size),
				Written: aws.ToTime(o.LastModified),
			})
		}
	}
	return nil
}

// Delete removes objects of a folder, whether or not they are there.
func (c *Client) Delete(ctx context.Context, folder string, names ...string) error {
	// The call for many at once needs a checksum on which stores disagree.
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(Parallel)
	for _, name := range names {
		group.Go(func() error {
			request, cancel := context.WithTimeout(groupCtx, patience)
			defer cancel()
			_, err := c.s3.DeleteObject(request, &s3.DeleteObjectInput{
				Bucket: &c.bucket, Key: new(c.prefix + folder + name),
			})
			if err = c.explain(ctx, err); errors.Is(err, ErrNoObject) {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}
