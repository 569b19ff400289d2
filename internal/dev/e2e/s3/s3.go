// Package s3 owns a SeaweedFS process that stands in for S3 in tests. It needs
// `weed` on PATH, and calls nothing but itself.
package s3

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// Bucket exists in every Server.
const Bucket = "heddle"

const (
	accessKey    = "test-access-key"
	startTimeout = 90 * time.Second
)

// Options say where a Server listens.
type Options struct {
	// IP is an address of this machine, by default 127.0.0.1. The ports are free ones.
	IP string
	// Namespace is a network namespace to run in, which must have IP. The test itself
	// must be able to reach IP too.
	Namespace string
}

// Server is a running store.
type Server struct {
	// Endpoint is its URL.
	Endpoint string

	t       testing.TB
	dir     string
	secret  string
	command []string
	process *exec.Cmd
	ended   chan struct{}
	client  *awss3.Client
}

// Start returns once the bucket takes objects. The Server ends with the test.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	weed, err := exec.LookPath("weed")
	if err != nil {
		t.Fatalf("these tests need SeaweedFS, such as conda-forge's seaweedfs: %v", err)
	}
	if options.IP == "" {
		options.IP = "127.0.0.1"
	}
	// A test's own folder can have too long a name for a socket.
	dir, err := os.MkdirTemp("", "weed")
	rig.Check(t, err)
	s := &Server{t: t, dir: dir, secret: rand.Text()}
	t.Cleanup(func() {
		s.Kill()
		os.RemoveAll(dir)
	})
	identities := filepath.Join(dir, "s3.json")
	rig.WriteFile(t, identities, fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, accessKey, s.secret))
	if options.Namespace != "" {
		s.command = []string{"ip", "netns", "exec", options.Namespace}
	}
	s.command = append(s.command, weed, "-logdir="+dir, "server", "-dir="+dir, "-ip="+options.IP, "-ip.bind="+options.IP,
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=64MiB",
		"-filer", "-filer.localSocket="+filepath.Join(dir, "filer.sock"),
		"-s3", "-s3.config="+identities, "-s3.localSocket="+filepath.Join(dir, "s3.sock"), "-s3.port.iceberg=0")
	ports := map[string]int{}
	for _, service := range []string{"s3", "master", "volume", "filer"} {
		ports[service] = port.Reserve()
		s.command = append(s.command, fmt.Sprintf("-%s.port=%d", service, ports[service]), fmt.Sprintf("-%s.port.grpc=%d", service, port.Reserve()))
	}
	s.Endpoint = "http://" + net.JoinHostPort(options.IP, strconv.Itoa(ports["s3"]))
	s.client = awss3.New(awss3.Options{
		Region: "us-east-1", BaseEndpoint: &s.Endpoint, UsePathStyle: true, Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: s.secret}, nil
		}),
	})
	s.Restart()
	return s
}

// Env returns the variables that a controller needs.
func (s *Server) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + s.secret,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Keys returns the only ones that it takes.
func (s *Server) Keys() (id, secret string) { return accessKey, s.secret }

// Location returns what --blobs takes.
func Location(prefix string) string { return "s3://" + Bucket + "/" + prefix }

// Restart follows a Kill, with the same objects at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "output"))
	rig.Check(s.t, err)
	defer log.Close()
	process, ended := exec.Command(s.command[0], s.command[1:]...), make(chan struct{})
	process.Dir, process.Env, process.Stdout, process.Stderr = s.dir, []string{"HOME=" + s.dir, "TMPDIR=" + s.dir}, log, log
	rig.Check(s.t, process.Start())
	s.process, s.ended = process, ended
	go func() {
		_ = process.Wait()
		close(ended)
	}()
	for deadline := time.After(startTimeout); ; {
		if err = s.probe(); err == nil {
			return
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		}
		s.t.Fatalf("SeaweedFS did not start: %v\n%s", err, rig.ReadFile(s.t, log.Name()))
	}
}

func (s *Server) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, _ = s.client.CreateBucket(ctx, &awss3.CreateBucketInput{Bucket: new(Bucket)}) // It may exist.
	_, err := s.client.PutObject(ctx, &awss3.PutObjectInput{Bucket: new(Bucket), Key: new("ready"), Body: strings.NewReader("ready")})
	return err
}

// Kill stops the store at once.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGKILL)
		<-s.ended
		s.process = nil
	}
}

// Objects returns the size of each object whose key starts with prefix.
func (s *Server) Objects(prefix string) map[string]int64 {
	s.t.Helper()
	sizes := map[string]int64{}
	for pages := awss3.NewListObjectsV2Paginator(s.client, &awss3.ListObjectsV2Input{Bucket: new(Bucket), Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(context.Background())
		rig.Check(s.t, err)
		for _, object := range page.Contents {
			sizes[*object.Key] = *object.Size
		}
	}
	return sizes
}

// Delete removes an object behind a controller's back.
func (s *Server) Delete(key string) {
	s.t.Helper()
	_, err := s.client.DeleteObject(context.Background(), &awss3.DeleteObjectInput{Bucket: new(Bucket), Key: &key})
	rig.Check(s.t, err)
}
