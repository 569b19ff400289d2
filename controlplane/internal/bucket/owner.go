package bucket

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/heddle-run/heddle/internal/files/blob"
)

// ownerObject holds the mark of the controller, or the cluster, whose place this is.
const ownerObject = "heddle-owner"

// Owner returns the place's mark, or nothing if it is free.
func (c *Client) Owner(ctx context.Context) (string, error) {
	mark, err := c.Get(ctx, ownerObject, 256)
	if errors.Is(err, ErrNoObject) {
		// Some stores say the same of a bucket that does not exist.
		return "", c.List(ctx, ownerObject+"/", func(Object) {})
	}
	return string(mark), err
}

// Claim marks a free place, and returns the mark that it then bears.
func (c *Client) Claim(ctx context.Context, mark string) (string, error) {
	failure := c.put(ctx, ownerObject, &s3.PutObjectInput{
		Body: strings.NewReader(mark), ContentLength: new(int64(len(mark))), IfNoneMatch: new("*"),
	})
	owner, err := c.Owner(ctx)
	if owner == "" && err == nil {
		err = c.explain(ctx, failure)
	}
	return owner, err
}

// Release frees the place.
func (c *Client) Release(ctx context.Context) error { return c.Delete(ctx, "", ownerObject) }

// ConfirmLoss returns nil if an object that was not found is really gone. A
// store that is starting, or is being put back, lacks the mark as well.
func (c *Client) ConfirmLoss(ctx context.Context) error {
	owner, err := c.Owner(ctx)
	if err == nil && owner == "" {
		return fmt.Errorf("the blob store %s at %s %w: it seems to be empty",
			c.Location(), c.endpoint, blob.ErrUnavailable)
	}
	return err
}
