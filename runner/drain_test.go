package runner_test

import (
	"context"
	"os"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestDrainingRunnerHandsBackALeaseThatWasOnItsWay(t *testing.T) {
	t.Parallel()
	c, drain := newController(t), make(chan struct{})
	c.config.Drain = drain
	ended := c.start(t.Context())
	s := c.welcome()
	s.run(command("true"))
	close(drain)
	same(t, "it is leaving", receive(t, s.messages).GetHealth().GetLeaving(), true)
	s.lease(command("true"))
	s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_LeasingEnded{LeasingEnded: &heddlev1.LeasingEnded{}}})
	expect(t, s.result(), "NOT_STARTED handed back HOST: the runner is finishing*")
	must(t, receive(t, ended))
}

func TestUndeliveredResultOutlastsItsRunnerAndAnothersTrim(t *testing.T) {
	t.Parallel()
	c := newController(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := c.start(ctx)
	l := c.inSnapshot(printsMuch + "echo kept >report")
	l.Task.Artifacts = []string{"report"}
	c.uploadsFail.Store(true)
	c.welcome().lease(l)
	receive(t, c.uploadTried)
	stop()
	must(t, receive(t, ended))

	c.config.Dir, c.config.CacheSize = c.dir+"/other", 1
	ended = c.start(t.Context())
	c.welcome().send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Dismissal{Dismissal: &heddlev1.Dismissal{}}})
	must(t, receive(t, ended))
	_, err := os.Stat(c.dir + "/pool/checkouts/0/checkout")
	same(t, "the checkout is gone", os.IsNotExist(err), true)

	c.config = configIn(c.dir)
	c.uploadsFail.Store(false)
	same(t, "the artifact", c.output(c.serve().result(), "report"), "kept\n")
}
