package ledger

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestOnlyMembersWhoseCertificatesEndedLongAgoAreForgotten(t *testing.T) {
	now := time.Unix(1e9, 0)
	var fleet record.Fleet
	for name, ended := range map[string]time.Duration{"gone": 48 * time.Hour, "lately": time.Hour, "valid": -time.Hour} {
		fleet.Members = append(fleet.Members, &record.Member{
			Id: name, Name: name, ExpiresAt: timestamppb.New(now.Add(-ended)),
		})
		fleet.Runners = append(fleet.Runners, &record.Runner{Key: name, Member: name, Hello: &heddlev1.Hello{Name: name}})
	}
	l := New(Config{LostAfter: time.Minute}, Stored{Fleet: fleet}, now)
	for _, dryRun := range []bool{true, false} {
		if names := l.ForgetMembers(now, simOwner, now.Add(-24*time.Hour), dryRun); !slices.Equal(names, []string{"gone"}) {
			t.Errorf("with dryRun %v it forgot %v", dryRun, names)
		}
	}
	// The member and its runner go, and the history says so.
	if len(l.Members.byID) != 2 || len(l.Fleet.byKey) != 2 || l.History.last != 1 || len(l.Flush(now).Change.GetWrites()) != 3 {
		t.Errorf("it is left with %v and %v", l.Members.byID, l.Fleet.byKey)
	}
}

func TestAnUploadFromBeforeARestartCountsUntilItsTermEnds(t *testing.T) {
	now := time.Unix(1e9, 0)
	l := New(Config{}, Stored{
		Fleet: record.Fleet{Uploads: []*record.Upload{{Id: "old", ExpiresAt: timestamppb.New(now)}}},
	}, now)
	l.Retention.OpenUpload(now, "old")
	l.Retention.OpenUpload(now, "new")
	for after, want := range map[time.Duration]int{UploadTerm: 1, 2 * UploadTerm: 0} {
		if got, _ := l.Retention.InheritedPromises(now.Add(after)); got != want {
			t.Errorf("after %v it counts %d", after, got)
		}
	}
	l.Retention.OpenUpload(now.Add(2*UploadTerm), "later")
	if len(l.Retention.uploads) != 1 {
		t.Errorf("the uploads are %v", l.Retention.uploads)
	}
}
