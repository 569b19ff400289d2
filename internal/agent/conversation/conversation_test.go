package conversation

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestOnlyTheSameAgentGoesOn(t *testing.T) {
	held := &Conversation{Header: Header{Agent: Agent{Tool: "codex", Version: "1", Model: "m"}}}
	for now, want := range map[Agent]string{
		{Tool: "codex", Version: "1", Model: "m"}:                 "",
		{Tool: "codex", Model: "m"}:                               "",
		{Tool: "claude", Version: "1", Model: "m"}:                "another tool, codex",
		{Tool: "codex", Version: "2", Model: "m"}:                 "another version of codex, 1",
		{Tool: "codex", Version: "1"}:                             "another model, m",
		{Tool: "codex", Version: "1", Model: "m", API: "chat"}:    "another API",
		{Tool: "codex", Version: "1", Model: "m", ReadOnly: true}: "right to write",
	} {
		if got := held.Obstacle(now); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%+v: %q, want %q", now, got, want)
		}
	}
}

func TestWhatIsStoredIsMaskedAndChecked(t *testing.T) {
	const secret = `a "long" secret`
	encode := func(transcript string) []byte {
		return (&Conversation{Transcript: []byte(transcript)}).Encode(mask.New(secret))
	}
	whole := encode(`{"said":"a \"long\" secret"}` + "\n")
	if c, err := Decode(whole); err != nil || string(c.Transcript) != `{"said":"***"}`+"\n" {
		t.Errorf("it comes back as %v, %v", c, err)
	}
	for want, encoded := range map[string][][]byte{
		"damaged":   {nil, []byte("text"), whole[:len(whole)-4], encode(""), encode("{}\n{\n")},
		"the limit": {encode(strings.Repeat("{}\n", MaxBytes/3+1))},
	} {
		for i := range encoded {
			if _, err := Decode(encoded[i]); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s, case %d: %v", want, i, err)
			}
		}
	}
	if got := WholeLines([]byte("{}\n{\"cut\n[]\n{}")); string(got) != "{}\n[]\n" {
		t.Errorf("the whole lines are %q", got)
	}
}

func TestOnlyTheFolderItselfIsMoved(t *testing.T) {
	c := &Conversation{Header: Header{Dir: "/a&b/app"}}
	c.Transcript = []byte(`"in /a&b/app. cd /a&b/app/src /a&b/app2 /a&b/app.old /a&b/app"`)
	const want = `"in /$1. cd /$1/src /a&b/app2 /a&b/app.old /$1"`
	if got := c.MovedTo("/$1"); !bytes.Equal(got, []byte(want)) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func file(text string) manifest.File {
	return manifest.File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: digest.Of([]byte(text)), Size: int64(len(text))}
}

// head has landings by name, and files as PATH=TEXT, sorted.
func head(t *testing.T, landings, files string) Head {
	h := Head{Snapshot: "first", Tree: &manifest.Manifest{}}
	for name := range strings.FieldsSeq(landings) {
		h.Landings = append(h.Landings, digest.Of([]byte(name)))
	}
	if err := h.Tree.Apply(creating(files)); err != nil {
		t.Fatal(err)
	}
	return h
}

func creating(files string) (changes manifest.Changeset) {
	for entry := range strings.FieldsSeq(files) {
		path, text, _ := strings.Cut(entry, "=")
		changes = append(changes, manifest.Entry{Path: path, After: file(text)})
	}
	return changes
}

func TestWhatHasBecomeOfAFolder(t *testing.T) {
	left := Files{}.After(head(t, "x y", ""), Work{Known: true, Changes: creating("a=1 b\xff=1"), Discarded: []string{"c"}})
	restored, rebased := head(t, "x y", ""), head(t, "x y own", "a=1 b\xff=1")
	restored.Restored = creating("a=1")
	rebased.Snapshot = "second"
	for name, tc := range map[string]struct {
		now  Head
		want Difference
	}{
		"landed":          {head(t, "x y own", "a=1 b\xff=1"), Difference{Landed: []int{2}, Gone: []string{"c"}}},
		"partly restored": {restored, Difference{Gone: []string{"b\xff", "c"}}},
		"changed since":   {head(t, "x y own z", "a=2 b\xff=1"), Difference{Landed: []int{2, 3}, Gone: []string{"c"}, Altered: []string{"a"}}},
		"numbered anew":   {head(t, "y z", "a=1 b\xff=1"), Difference{Landed: []int{1}, Undone: true, Gone: []string{"c"}}},
		"landed again":    {head(t, "x y back y", "a=1 b\xff=1"), Difference{Landed: []int{2, 3}, Gone: []string{"c"}}},
		"rebased":         {rebased, Difference{Landed: []int{2}, Rebased: true, Gone: []string{"c"}}},
	} {
		if got := left.Compare(tc.now); !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s: %+v, want %+v", name, got, tc.want)
		}
	}

	// What has landed is followed through later rounds, and what it was told is gone is not.
	later := left.After(head(t, "x y own", "a=1"), Work{Known: true})
	if got := later.Compare(head(t, "x y", "")); !reflect.DeepEqual(got, Difference{Undone: true, Gone: []string{"a"}}) {
		t.Errorf("after a retry that drops its landing: %+v", got)
	}
}

func TestALongRunIsRememberedByItsLastLandings(t *testing.T) {
	var names strings.Builder
	for i := range 3 * maxLandings {
		fmt.Fprint(&names, i, " ")
	}
	left := Files{}.After(head(t, names.String(), ""), Work{})
	got := left.Compare(head(t, names.String()+"new", ""))
	if len(left.Landings) != maxLandings || !reflect.DeepEqual(got, Difference{Landed: []int{3 * maxLandings}, Unlisted: true}) {
		t.Errorf("it keeps %d landings, and finds %+v", len(left.Landings), got)
	}
}
