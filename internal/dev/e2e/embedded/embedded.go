// Package embedded runs a controller and runners inside a test's own process,
// through their public API. A failure panics, so that an Example can use it too.
package embedded

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/user/access"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner"
)

// Check panics at an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns value, or panics.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Main is the whole of TestMain. Tests get an empty home and only these programs,
// so that no runner finds an agent tool or a key of this machine.
func Main(m *testing.M, programs ...string) {
	runner.Init()
	homeDir := Must(os.MkdirTemp("", "home"))
	defer os.RemoveAll(homeDir)
	bin := filepath.Join(homeDir, "bin")
	Check(os.Mkdir(bin, 0o700))
	for _, name := range programs {
		Check(os.Symlink(Must(exec.LookPath(name)), filepath.Join(bin, name)))
	}
	os.Clearenv()
	Check(errors.Join(os.Setenv("HOME", homeDir), os.Setenv("PATH", bin), os.Setenv("GIT_CONFIG_NOSYSTEM", "1")))
	m.Run()
}

// Background calls serve until stop, which waits for it and may be repeated.
func Background(serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { Check(serve(ctx)) })
	return func() {
		cancel()
		serving.Wait()
	}
}

// Controller is one that is being served.
type Controller struct {
	Home home.Dir
	// Address is empty unless it listens on one.
	Address string
	Stop    func()
}

// StartController serves config with its folder and its socket in home.
func StartController(homeDir home.Dir, config controlplane.Config) *Controller {
	Check(homeDir.Make(homeDir.ControllerDir()))
	config.Dir, config.Socket = homeDir.ControllerDir(), Must(homeDir.Socket())
	server := Must(controlplane.Open(context.Background(), config))
	c := &Controller{Home: homeDir}
	if addresses := server.Addresses(); len(addresses) > 0 {
		c.Address = addresses[0]
	}
	c.Stop = Background(server.Serve)
	return c
}

// Admin connects over the socket. The caller closes the connection.
func (c *Controller) Admin() *caller.Conn {
	admin := Must(caller.Locate(caller.Options{Home: string(c.Home), NeverStart: true}))
	Check(admin.Connect(context.Background()))
	return admin
}

// Token returns a join token for one use.
func (c *Controller) Token(kind heddlev1.CallerKind) string {
	admin := c.Admin()
	defer admin.Close()
	return Must(access.CreateToken(context.Background(), admin, &heddlev1.CreateTokenRequest{Kind: kind, Uses: 1, Ttl: durationpb.New(time.Hour)})).GetText()
}

// StartRunner joins a runner to the controller. It may not be online yet.
func (c *Controller) StartRunner(config runner.Config) (stop func()) {
	config.JoinToken = c.Token(heddlev1.CallerKind_CALLER_KIND_RUNNER)
	return Background(func(ctx context.Context) error { return runner.Run(ctx, config) })
}
