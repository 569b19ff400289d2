package controlplane_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of the current format")

// A fixture is a backup of a real controller. Its authority's key is public, and good for tests only.
func fixtureOf(format int) string { return fmt.Sprintf("testdata/format-%d.tar.gz", format) }

func readFixture(name string) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(name)))))))
}

// folderOf lays an archive out as the folder that it was taken from, with its runs still unfinished.
func folderOf(t *testing.T, archive []byte) string {
	dir := t.TempDir()
	blobs := must(blob.Open(filepath.Join(dir, "blobs")))
	defer blobs.Close()
	batch := blobs.NewBatch()
	rewrite(archive, func(header *tar.Header, content []byte) []byte {
		if path := filepath.Join(dir, header.Name); strings.HasPrefix(header.Name, "blobs/") {
			must(batch.Add(bytes.NewReader(content)))
		} else {
			must(0, os.MkdirAll(filepath.Dir(path), 0o700))
			must(0, os.WriteFile(path, content, 0o600))
		}
		return nil
	})
	must(0, batch.Commit())
	return dir
}

// seed stores the first token without the socket, whose caller bears the name of this machine's user.
func seed(dir string, secret []byte) {
	db := must(store.Open(filepath.Join(dir, "ledger.db"), "the fixture's generator"))
	defer db.Close()
	l := ledger.New(ledger.Config{}, ledger.Stored{}, time.Now())
	l.Tokens.Create(time.Now(), ledger.Caller{Name: "operator"}, &heddlev1.CreateTokenRequest{
		Secret: secret, Kind: heddlev1.CallerKind_CALLER_KIND_ADMIN, Uses: 1, Ttl: durationpb.New(time.Hour),
	})
	change := l.Flush(time.Now()).Change
	// A controller without a bucket and a webhook neither writes these tables nor empties them.
	notice := &record.Notice{Run: &heddlev1.Run{Id: "removed"}}
	change.Writes = append(change.Writes, &record.Write{
		Table: record.Table_TABLE_NOTICES, Key: record.EventKey(1, 1), Value: must(proto.Marshal(notice)),
	})
	pack := &record.Pack{Name: "example", Sha256: make([]byte, 32), Sizes: []int64{1}}
	change.Writes = append(change.Writes, &record.Write{
		Table: record.Table_TABLE_PACKS, Key: []byte(pack.GetName()), Value: must(proto.Marshal(pack)),
	})
	// These would need a forge. Both have stopped, so they start nothing.
	trigger := &record.Trigger{Status: &heddlev1.Trigger{
		Spec:    &heddlev1.TriggerSpec{Name: "nightly", Repo: shopURL, PlanPath: "heddle.yaml", Cron: "@daily"},
		Stopped: "its owner ada was revoked",
	}}
	pull := &record.Pull{Status: &heddlev1.PullRequest{Repo: shopURL, Number: 1, Stopped: "its owner ada was revoked"}}
	change.Writes = append(change.Writes,
		&record.Write{Table: record.Table_TABLE_TRIGGERS, Key: []byte("nightly"), Value: must(proto.Marshal(trigger))},
		&record.Write{Table: record.Table_TABLE_PULLS, Key: record.PullKey(repo.Key(shopURL), 1), Value: must(proto.Marshal(pull))})
	// These would need an agent, and one that is lost.
	row := &heddlev1.UsageRow{Day: "2026-01-31", Owner: "ada", Spent: &heddlev1.Spent{InputTokens: 10, CostUsd: 1}}
	tab := &record.Tab{Attempt: "lost", RunnerKey: "build-2", Account: &heddlev1.UsageRow{Owner: "ada"}}
	change.Writes = append(change.Writes,
		&record.Write{Table: record.Table_TABLE_USAGE, Key: record.UsageKey(row), Value: must(proto.Marshal(row))},
		&record.Write{Table: record.Table_TABLE_TABS, Key: []byte(tab.GetAttempt()), Value: must(proto.Marshal(tab))})
	// This would need a collector. Its run is none of the fixture's.
	change.Writes = append(change.Writes, &record.Write{
		Table: record.Table_TABLE_TRACES, Key: record.RunKey(99), Value: must(proto.Marshal(&record.Trace{Sent: 1})),
	})
	must(0, db.Commit(change))
}

func generateFixture(t *testing.T) []byte {
	c := startController(t)
	c.stop()
	token := pki.Token{Secret: [pki.SecretSize]byte{1}, Addresses: []string{c.config.Listen}}
	c.config.Dir = t.TempDir()
	token.Authority = must(pki.OpenAuthority(filepath.Join(c.config.Dir, "authority.pem"), time.Now())).Digest()
	seed(c.config.Dir, token.Secret[:])
	c.start()
	admin := newCaller(t, must(must(link.Join(t.Context(), link.JoinRequest{
		Token: token.String(), Name: "operator", File: filepath.Join(t.TempDir(), "identity"),
	})).Dial()))
	c.admin = admin

	must(admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: admin.submit(nil, task("removed"))}))
	admin.collect(0)
	must(heddlev1.NewRosterServiceClient(admin.conn).PutProducer(
		t.Context(), &heddlev1.PutProducerRequest{Producer: &heddlev1.Producer{
			Name: "local", Model: "small", BaseUrl: "http://127.0.0.1:1/v1", Cap: 1,
		}}))
	must(heddlev1.NewSpendingServiceClient(admin.conn).SetLimit(t.Context(), &heddlev1.SetLimitRequest{
		Limit: &heddlev1.Limit{Per: heddlev1.LimitPeriod_LIMIT_PERIOD_DAY, Usd: new(200.0)},
	}))
	bundles := blob.Memory{}
	bundle := bundles.Add(must(proto.Marshal(&heddlev1.SkillBundle{
		Name:        "review",
		Description: "Reviews.",
		Body:        "Read it.",
		Files:       []*heddlev1.SkillFile{{Path: "SKILL.md", Content: []byte("Read it.")}},
	})))
	admin.upload("", bundles)
	must(heddlev1.NewSkillServiceClient(admin.conn).PutSkills(t.Context(), &heddlev1.PutSkillsRequest{
		Writes: []*heddlev1.SkillWrite{{Sha256: bundle.Digest.String()}},
	}))

	w := c.join(asRunner, "build-1").attach()
	finished := admin.prepare(files{"src/in": "input"}, task("t", "out"))
	finished.Id, finished.IdempotencyKey = "finished", "nightly"
	must(admin.SubmitRun(t.Context(), finished))
	w.report(w.success(w.lease(), "done", files{"out": "result"}))
	next := task("next")
	next.Needs = []string{"t"}
	unfinished := admin.prepare(nil, task("t", "/srv/site"), next)
	unfinished.Id = "unfinished"
	must(admin.SubmitRun(t.Context(), unfinished))
	must(w.AppendLog(t.Context(), &heddlev1.AppendLogRequest{
		Attempt: w.lease().GetAttempt(), Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: []byte("half way"),
	}))
	return admin.backup(nil)
}

func TestFixtureOfThisFormatFillsEveryTable(t *testing.T) {
	if *writeFixture {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		must(w.Write(generateFixture(t)))
		must(0, w.Close())
		must(0, os.WriteFile(fixtureOf(store.Format), packed.Bytes(), 0o644))
	}
	if _, err := os.Stat(fixtureOf(store.Format)); err != nil {
		t.Fatalf("%v; run make fixture", err)
	}
	rows := countRows(t, folderOf(t, readFixture(fixtureOf(store.Format))))
	for number, table := range record.Table_name {
		if number != 0 && len(rows[table]) == 0 {
			t.Errorf("the fixture has nothing in %s; fill it in generateFixture, and run make fixture", table)
		}
	}
}

func TestEveryFixtureOpensWholeAndRestores(t *testing.T) {
	for _, name := range must(filepath.Glob("testdata/format-*.tar.gz")) {
		archive, c := readFixture(name), startController(t)
		c.config.Dir = folderOf(t, archive)
		c.restart()
		check := func(unfinished heddlev1.RunState) {
			t.Helper()
			for run, want := range map[string]heddlev1.RunState{
				"finished": heddlev1.RunState_RUN_STATE_SUCCEEDED, "unfinished": unfinished,
			} {
				got := must(c.admin.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: run})).GetRun()
				if got.GetState() != want || uint64(len(c.admin.journal(run))) != got.GetLastSeq() ||
					c.admin.task(run, "t").GetAttempts()[0].GetRunner() != "build-1" {
					t.Errorf("%s: the run is %v", name, got)
				}
			}
			for what, found := range map[string]bool{
				"a log":      c.admin.stdout("finished", "t") == "done",
				"a live log": c.admin.stdout("unfinished", "t") == "half way",
				"the blobs":  c.admin.holds("input") && c.admin.holds("result"),
				"a landing": len(must(c.admin.ListLandings(t.Context(), &heddlev1.ListLandingsRequest{
					Run: "finished",
				})).GetLandings()) == 1,
				"a claim": len(must(c.admin.ListClaims(t.Context(), &heddlev1.ListClaimsRequest{})).GetClaims()) == 1,
				"a runner": len(must(c.admin.ListRunners(t.Context(),
					&heddlev1.ListRunnersRequest{})).GetRunners()) == 1,
				"the members": len(must(c.admin.ListMembers(t.Context(),
					&heddlev1.ListMembersRequest{})).GetMembers()) == 2,
				"the tokens":  len(must(c.admin.ListTokens(t.Context(), &heddlev1.ListTokensRequest{})).GetTokens()) == 2,
				"the history": len(must(c.admin.ListHistory(t.Context(), &heddlev1.ListHistoryRequest{})).GetActs()) > 4,
				"a producer": len(must(heddlev1.NewRosterServiceClient(c.admin.conn).ListProducers(t.Context(),
					&heddlev1.ListProducersRequest{})).GetProducers()) == 1,
				"a skill": len(must(must(heddlev1.NewSkillServiceClient(c.admin.conn).ReadSkill(t.Context(),
					&heddlev1.ReadSkillRequest{Name: "review"})).Recv()).GetData()) > 0,
			} {
				if !found {
					t.Errorf("%s lacks %s", name, what)
				}
			}
		}
		check(heddlev1.RunState_RUN_STATE_RUNNING)
		c.restore(archive)
		check(heddlev1.RunState_RUN_STATE_FAILED)
	}
}

// withFormat returns the fixture's folder, claiming a format and lacking a table.
func withFormat(t *testing.T, format uint64) controlplane.Config {
	dir := folderOf(t, readFixture(fixtureOf(store.Format)))
	db := must(bolt.Open(filepath.Join(dir, "ledger.db"), 0o600, nil))
	defer db.Close()
	must(0, db.Update(func(tx *bolt.Tx) error {
		must(0, tx.DeleteBucket([]byte(record.Table_TABLE_UPLOADS.String())))
		return tx.Bucket([]byte("meta")).Put([]byte("format"), binary.BigEndian.AppendUint64(nil, format))
	}))
	return controlplane.Config{Dir: dir, Listen: "127.0.0.1:0"}
}

func TestOnlyAnOlderFormatMayLackTablesAndANewerOneIsUntouched(t *testing.T) {
	// The first start upgrades it, and the second would refuse a table that is still missing.
	c := startController(t)
	c.config.Dir = withFormat(t, store.Format-1).Dir
	for range 2 {
		c.restart()
		c.admin.submit(nil, task("t")) // Its upload goes into the table that was missing.
		if got := c.admin.stdout("finished", "t"); got != "done" {
			t.Errorf("after the upgrade, an old log is %q", got)
		}
	}
	for format, want := range map[uint64]string{store.Format: "is damaged", store.Format + 1: "upgrade heddle"} {
		config := withFormat(t, format)
		file := filepath.Join(config.Dir, "ledger.db")
		before, size := must(os.ReadFile(file)), sizeOf(config.Dir)
		if _, err := controlplane.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("format %d gave %v", format, err)
		}
		if !bytes.Equal(must(os.ReadFile(file)), before) || sizeOf(config.Dir) != size {
			t.Errorf("the folder of format %d was changed", format)
		}
	}
}
