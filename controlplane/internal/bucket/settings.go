package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
)

// This file says where the store is, and how a request to it is signed.

// newS3 takes the endpoint, the region and the keys from where AWS's own tools do. It calls
// nobody: keys are fetched with the first request, and again before they expire.
func newS3(ctx context.Context) (_ *s3.Client, endpoint string, _ error) {
	web := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 3 * time.Second }).
		WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = 4 * Parallel })
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithDefaultRegion("us-east-1"), config.WithHTTPClient(web), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, "", fmt.Errorf("read the AWS_* variables and ~/.aws: %w", err)
	}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Credentials = keySource{settings.Credentials}
		o.HTTPSignerV4 = portableSigner{o.HTTPSignerV4}
		o.UsePathStyle = o.BaseEndpoint != nil
		// Runners and clients repeat a call themselves, for as long as suits them.
		o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxBackoff, o.RateLimiter = 300*time.Millisecond, ratelimit.None
		})
		// Not every store takes the newer checksums, and a blob is checked by its digest.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	given := aws.ToString(client.Options().BaseEndpoint)
	if given != "" {
		parsed, err := url.Parse(given)
		if err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, "", errors.New("AWS_ENDPOINT_URL must have the form https://HOST:PORT")
		}
	}
	return client, cmp.Or(given, "AWS in "+settings.Region), nil
}

// keySource marks its errors, which the SDK's own do not tell from the store's.
type keySource struct{ aws.CredentialsProvider }

type noKeysError struct{ error }

func (k keySource) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := k.CredentialsProvider.Retrieve(ctx)
	if err != nil {
		return keys, noKeysError{err}
	}
	return keys, nil
}

// portableSigner leaves the headers that say nothing of the object out of the signature. Google's
// store adds to Accept-Encoding before it checks that, and proxies do the like.
type portableSigner struct{ s3.HTTPSignerV4 }

func (s portableSigner) SignHTTP(
	ctx context.Context, keys aws.Credentials, r *http.Request, payloadHash, service, region string, now time.Time,
	options ...func(*v4.SignerOptions),
) error {
	for _, name := range []string{"Accept-Encoding", "Amz-Sdk-Invocation-Id", "Amz-Sdk-Request"} {
		if value := r.Header.Get(name); value != "" {
			r.Header.Del(name)
			defer r.Header.Set(name, value)
		}
	}
	return s.HTTPSignerV4.SignHTTP(ctx, keys, r, payloadHash, service, region, now, options...)
}
