package controlplane_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// backup calls meanwhile once the first piece has arrived.
func (c *caller) backup(meanwhile func()) (archive []byte) {
	stream := must(heddlev1.NewStorageServiceClient(c.conn).Backup(c.t.Context(), &heddlev1.BackupRequest{}))
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return archive
		}
		if archive == nil && meanwhile != nil {
			meanwhile()
		}
		archive = append(archive, must(piece, err).GetData()...)
	}
}

// restore replaces the controller with one from an archive, at the same address.
func (c *controller) restore(archive []byte, callers ...*caller) *heddlev1.BackupSummary {
	c.stop()
	c.config.Dir = c.t.TempDir()
	summary := must(controlplane.Restore(c.t.Context(), c.config, bytes.NewReader(archive)))
	c.stop = func() {}
	c.restart(callers...)
	return summary
}

// rewrite copies an archive, with each entry as edit leaves it.
func rewrite(archive []byte, edit func(header *tar.Header, content []byte) []byte) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			must(0, w.Close())
			return out.Bytes()
		}
		if content := edit(must(header, err), must(io.ReadAll(r))); content != nil {
			header.Size = int64(len(content))
			must(0, w.WriteHeader(header))
			must(w.Write(content))
		}
	}
}

// usedBytes is how much of the database's file has ever been used.
func usedBytes(c *controller) int64 {
	header, r := &tar.Header{}, tar.NewReader(bytes.NewReader(c.admin.backup(nil)))
	for header.Name != "ledger.db" {
		header = must(r.Next())
	}
	return header.Size
}

// countRows returns the keys of each table of a controller that is not running.
func countRows(t *testing.T, dir string) map[string][]string {
	db := must(bolt.Open(filepath.Join(dir, "ledger.db"), 0o600, &bolt.Options{ReadOnly: true}))
	defer db.Close()
	rows := map[string][]string{}
	if err := db.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(table []byte, bucket *bolt.Bucket) error {
			return bucket.ForEach(func(key, _ []byte) error {
				rows[string(table)] = append(rows[string(table)], string(key))
				return nil
			})
		})
	}); err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestRestoreFailsWhatWasUnfinishedAndAdmitsRunnersThatMovedOn(t *testing.T) {
	c := startController(t)
	runner, user := c.join(asRunner, "one"), c.join(asUser, "alice")
	w := runner.attach()
	second := task("second", "/srv/site")
	second.Needs = []string{"first"}
	run := user.submit(files{"in": "input"}, task("first", "a"), second)
	w.report(w.success(w.lease(), "made a", files{"a": "result"}))
	lease := w.lease()
	must(w.AppendLog(t.Context(), &heddlev1.AppendLogRequest{
		Attempt: lease.GetAttempt(), Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: []byte("half way"),
	}))

	summary := c.restore(c.admin.backup(nil), runner, user)
	if summary.GetRuns() != 1 || summary.GetUnfinishedRuns() != 1 || summary.GetMembers() != 2 ||
		summary.GetLostBlobs() != 0 {
		t.Errorf("the summary is %v", summary)
	}
	got := must(user.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: "last"})).GetRun()
	if got.GetState() != heddlev1.RunState_RUN_STATE_FAILED ||
		!strings.Contains(got.GetReason(), "restored from the backup") {
		t.Errorf("the run is %v", got)
	}
	if user.stdout(run, "first") != "made a" || user.stdout(run, "second") != "half way" || !user.holds("input") ||
		!user.holds("result") {
		t.Error("a log or a blob is missing")
	}

	// It has restarted twice since, finished that attempt, and taken another.
	w = &worker{caller: runner, stream: must(runner.Attach(t.Context()))}
	w.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: &heddlev1.Hello{
		Features:            feature.Supported(),
		Protocol:            link.Protocol,
		Incarnation:         "third",
		EarlierIncarnations: []string{"second"},
		MachineId:           "machine",
		Slots:               1,
		Attempts:            []string{"later"},
	}}})
	if stop := w.receive().GetWelcome().GetStop(); len(stop) != 1 || stop[0] != "later" {
		t.Errorf("the runner is told to stop %v", stop)
	}
	if outcome := w.report(&heddlev1.AttemptResult{Attempt: "later", Run: "unknown", Task: "t"}); outcome != heddlev1.ResultOutcome_RESULT_OUTCOME_STALE {
		t.Errorf("its result is %v", outcome)
	}
	claims := must(c.admin.ListClaims(t.Context(), &heddlev1.ListClaimsRequest{})).GetClaims()
	if len(claims) != 1 || claims[0].GetState() != heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
		t.Fatalf("the claims are %v", claims)
	}
	if got := c.admin.collect(0); got.GetNeededRuns() != 1 {
		t.Errorf("with the claim in quarantine gc says %v", got)
	}
	must(c.admin.ReleaseClaim(t.Context(), &heddlev1.ReleaseClaimRequest{Id: claims[0].GetId()}))
	must(user.SubmitRun(t.Context(), &heddlev1.SubmitRunRequest{Id: "theretry", RetryOf: run}))
	if lease := w.lease(); lease.GetTask().GetId() != "second" || lease.GetHead() != 1 {
		t.Errorf("the retry's lease is %v", lease)
	}
}

func TestGCTakesNothingFromUnderABackup(t *testing.T) {
	c := startController(t)
	// More than gRPC buffers, so that the controller is still writing when gc comes.
	tree := files{}
	for _, letter := range "abcdefghijkl" {
		tree[string(letter)] = strings.Repeat(string(letter), 3<<20)
	}
	must(c.admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: c.admin.submit(tree, task("t"))}))
	archive := c.admin.backup(func() {
		if got := c.admin.collect(0); got.GetRuns() != 1 || got.GetBlobs() != 0 {
			t.Errorf("during the backup gc says %v", got)
		}
	})
	c.admin.collect(0)
	if c.admin.holds(tree["l"]) {
		t.Error("the blobs outlast the backup")
	}
	if summary := c.restore(archive); summary.GetLostBlobs() != 0 || !c.admin.holds(tree["l"]) {
		t.Errorf("the archive has %v", summary)
	}
}

func TestBadArchiveIsRefusedAndLeavesNothing(t *testing.T) {
	c := startController(t)
	c.admin.submit(files{"a": "some content"}, task("t"))
	sound := c.admin.backup(nil)
	editing := func(prefix string, edit func(*tar.Header, []byte) []byte) []byte {
		return rewrite(sound, func(header *tar.Header, content []byte) []byte {
			if strings.HasPrefix(header.Name, prefix) {
				return edit(header, content)
			}
			return content
		})
	}
	named := func(name string) []byte {
		return editing("authority", func(h *tar.Header, content []byte) []byte { h.Name = name; return content })
	}
	without := func(prefix string) []byte { return editing(prefix, func(*tar.Header, []byte) []byte { return nil }) }
	for name, tc := range map[string]struct {
		archive []byte
		want    string
	}{
		"empty":             {nil, "not a file from"},
		"something else":    {bytes.Repeat([]byte("text\n"), 1000), "not a file from"},
		"cut in the middle": {sound[:len(sound)/2], "cut short"},
		"no manifest":       {without("manifest"), "cut short"},
		"no blobs":          {without("blobs"), "checksums"},
		"no database":       {without("ledger"), "checksums"},
		"a changed blob":    {bytes.Replace(sound, []byte("some content"), []byte("Some content"), 1), "checksums"},
		"a changed key":     {bytes.Replace(sound, []byte("PRIVATE"), []byte("PRIVATe"), 1), "checksums"},
		"a newer format":    {bytes.ReplaceAll(sound, []byte(`"format":1`), []byte(`"format":9`)), "upgrade heddle"},
		"a path upwards":    {named("logs/../../outside"), "which no backup does"},
		"an absolute path":  {named(filepath.Join(t.TempDir(), "outside")), "which no backup does"},
		"a symlink": {editing("authority", func(h *tar.Header, _ []byte) []byte {
			h.Typeflag, h.Linkname = tar.TypeSymlink, "elsewhere"
			return []byte{}
		}), "which no backup does"},
	} {
		home := t.TempDir()
		_, err := controlplane.Restore(t.Context(), controlplane.Config{Dir: filepath.Join(home, "controller")},
			bytes.NewReader(tc.archive))
		if left := must(os.ReadDir(home)); !errors.Is(err, controlplane.ErrArchive) ||
			!strings.Contains(err.Error(), tc.want) || len(left) > 0 {
			t.Errorf("%s: got %v, and %v is left", name, err, left)
		}
	}
	if _, err := controlplane.Restore(t.Context(), c.config,
		bytes.NewReader(sound)); !errors.Is(err, controlplane.ErrConfig) {
		t.Errorf("restoring over a controller gave %v", err)
	}
}
