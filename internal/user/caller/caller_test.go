package caller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAStatusBecomesAKindAndPlainWords(t *testing.T) {
	for code, kind := range map[codes.Code]error{
		codes.NotFound:        ErrInvalid,
		codes.Unavailable:     ErrUnreachable,
		codes.Unauthenticated: ErrDenied,
		codes.DataLoss:        nil,
	} {
		err := FromStatus(fmt.Errorf("join: %w", status.Error(code, "why")))
		for _, other := range []error{ErrInvalid, ErrUnreachable, ErrDenied} {
			if err.Error() != "join: why" || errors.Is(err, other) != errors.Is(other, kind) {
				t.Errorf("%v: got %q, which is %v: %v", code, err, other, errors.Is(err, other))
			}
		}
	}
}

func TestOnlyALaptopsControllerMustHaveOurVersion(t *testing.T) {
	for _, laptop := range []bool{true, false} {
		conn := &Conn{
			route: &route{
				options:    Options{Version: "v2"},
				controller: &heddlev1.GetControllerResponse{Version: "v1", Laptop: laptop, Features: feature.Supported()},
			},
		}
		err := conn.CheckVersion()
		if (err != nil) != laptop || laptop && !strings.Contains(err.Error(), "started by heddle v1") {
			t.Errorf("laptop is %v: got %v", laptop, err)
		}
	}
}

func TestACallThatTheControllerLacksSaysToUpgradeIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	wire, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	conn := &Conn{route: &route{wire: wire, controller: &heddlev1.GetControllerResponse{Version: "v1"}}}
	defer conn.Close()

	_, err = conn.RunService().Tell(t.Context(), &heddlev1.TellRequest{})
	const want = "runs heddle v1, which cannot do this yet; upgrade the controller"
	if !errors.Is(err, ErrUnreachable) || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

func TestADeadlineThatTheControllerSawFirstIsTheCallersOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for left, own := range map[time.Duration]bool{time.Millisecond: true, time.Minute: false} {
			ctx, cancel := context.WithTimeout(t.Context(), left)
			err := (&Conn{}).Repeat(ctx, func() error { return status.Error(codes.DeadlineExceeded, "too late") })
			if errors.Is(err, context.DeadlineExceeded) != own || (ctx.Err() != nil) != own {
				t.Errorf("with %v left: got %v, and the context has %v", left, err, ctx.Err())
			}
			cancel()
		}
	})
}
