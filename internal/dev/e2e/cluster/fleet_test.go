//go:build cluster && linux

package cluster

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/heddle-run/heddle/internal/dev/e2e/network"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/dev/e2e/s3"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// fleet is controllers, runners and an admin. Without a network they are all on loopback.
type fleet struct {
	*rig.Site
	t     testing.TB
	net   *network.Network
	store *s3.Server
	blobs string
	// keys reach the S3 store, and only controllers get them.
	keys    []string
	nodes   map[string]*rig.Controller
	runners []*rig.Runner
	user    *rig.Host
}

func newFleet(t testing.TB, net *network.Network) *fleet {
	store := s3.Start(t, s3.Options{})
	keys := store.Env()
	if net != nil {
		keys = append(keys, "AWS_ENDPOINT_URL=http://"+net.Relay(strings.TrimPrefix(store.Endpoint, "http://")))
	}
	return &fleet{Site: rig.New(t), t: t, net: net, store: store, blobs: s3.Location("fleet"), keys: keys, nodes: map[string]*rig.Controller{}}
}

func (f *fleet) host(name string) (h *rig.Host, address string) {
	h = f.Host(name)
	if f.net == nil {
		return h, "127.0.0.1:0"
	}
	return h, f.net.PlugIn(h) + ":7480"
}

func (f *fleet) startNode(name string, flags ...string) *rig.Controller {
	h, address := f.host(name)
	h.Env = append(h.Env, f.keys...)
	f.nodes[name] = h.StartController(address, append(flags, "--name", name)...)
	return f.nodes[name]
}

// enrol brings in the admin and the runners, who learn only of the nodes so far.
func (f *fleet) enrol(first *rig.Controller, runners int) {
	f.user, _ = f.host("user")
	f.user.Heddle("login", first.Token("admin"))
	for i := range runners {
		h, _ := f.host(fmt.Sprint("runner", i+1))
		f.runners = append(f.runners, first.Join(h, first.Token("runner"), "--slots", "4"))
	}
}

var joined = regexp.MustCompile("joined the cluster")

func (f *fleet) join(names ...string) {
	for _, name := range names {
		f.startNode(name, "--join", f.leader().Token("controller")).AwaitLog(joined)
	}
}

// form starts three controllers and that many runners.
func (f *fleet) form(runners int) {
	first := f.startNode("one", "--cluster", "--blobs", f.blobs)
	f.Await("a leader", func() bool { return slices.ContainsFunc(first.Host.Nodes(), (*heddlev1.Node).GetLeader) })
	f.enrol(first, runners)
	f.join("two", "three")
}

// leader waits until there is one that answers.
func (f *fleet) leader() (leader *rig.Controller) {
	f.t.Helper()
	f.Await("a leader", func() bool {
		for _, node := range f.user.Nodes() {
			if node.GetLeader() && node.GetOnline() {
				leader = f.nodes[node.GetName()]
			}
		}
		return leader != nil
	})
	return leader
}

// followers are all nodes but the leader.
func (f *fleet) followers(leader *rig.Controller) []*rig.Controller {
	return slices.DeleteFunc(slices.Collect(maps.Values(f.nodes)), func(node *rig.Controller) bool { return node == leader })
}

func (f *fleet) awaitWhole() {
	f.t.Helper()
	f.Await("every node to be up and level", func() bool {
		nodes := f.user.Nodes()
		return len(nodes) == len(f.nodes) && slices.ContainsFunc(nodes, (*heddlev1.Node).GetLeader) &&
			!slices.ContainsFunc(nodes, func(node *heddlev1.Node) bool {
				return !node.GetOnline() || node.GetRevision() != nodes[0].GetRevision()
			})
	})
}

// checkSameLedger stops everything, and compares the nodes' databases record by record.
func (f *fleet) checkSameLedger() {
	f.t.Helper()
	for _, runner := range f.runners {
		runner.Signal(syscall.SIGTERM)
		runner.Expect(0)
		f.Await("the runner to be offline", func() bool { return !f.user.Runner(runner.Host.Name).GetOnline() })
	}
	f.awaitWhole()
	// TERM would have a leader hand over, and the next one might write.
	for _, node := range f.nodes {
		node.Signal(syscall.SIGKILL)
	}
	sums := map[string][]string{}
	for name, node := range f.nodes {
		sum := sumDatabase(f.t, filepath.Join(node.Host.State, "controller", "ledger.db"))
		sums[sum] = append(sums[sum], name)
	}
	if len(sums) != 1 {
		f.t.Errorf("the ledgers differ: %v", sums)
	}
}

func sumDatabase(t testing.TB, path string) string {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	rig.Check(t, err)
	defer db.Close()
	sum, records := sha256.New(), 0
	rig.Check(t, db.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(table []byte, bucket *bolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error {
				records++
				_, err := fmt.Fprintf(sum, "%q %q %q\n", table, key, value)
				return err
			})
		})
	}))
	return fmt.Sprintf("%d records, %x", records, sum.Sum(nil))
}
