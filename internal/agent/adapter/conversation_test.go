package adapter

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/conversation"
)

const aThread = "01a2ca23-72fe-7492-9a05-1911903b1f1c"

func TestWhatStandsInPlaceOfATranscriptIsNotTrusted(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside.jsonl")
	if err := os.WriteFile(outside, []byte(`{"session":{"id":"ses_1"}}`+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	large := func(path string) error {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return err
		}
		return os.Truncate(path, conversation.MaxBytes+1)
	}
	for name, tc := range map[string]struct {
		plant func(string) error
		lost  string
	}{
		"a link":    {func(path string) error { return os.Symlink(outside, path) }, "no record"},
		"a pipe":    {func(path string) error { return unix.Mkfifo(path, 0o600) }, "no record"},
		"too large": {large, "32 MiB"},
	} {
		r := Request{TempDir: t.TempDir(), Conversation: &Conversation{}}
		session := start(t, "opencode", r)
		if err := tc.plant(filepath.Join(r.TempDir, transcriptFile)); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(session.Stdout, `{"type":"step_start"}`+"\n")
		if kept := session.Conclude(Exit{}).Kept; kept.Transcript != nil || !strings.Contains(kept.Lost, tc.lost) {
			t.Errorf("%s: it keeps %+v", name, kept)
		}
	}
}

func TestAFamilysRecordComesToItsExport(t *testing.T) {
	const record = `{"session":{"id":"ses_1","title":"old"}}
{"message":{"id":"m1","sessionID":"ses_1"}}
{"part":{"id":"p1","messageID":"m1","sessionID":"ses_1","text":""}}
{"part":{"id":"p2","messageID":"m1","sessionID":"ses_1"}}
{"part":{"id":"p1","messageID":"m1","sessionID":"ses_1","text":"whole"}}
{"removed":"p2"}
{"session":{"id":"ses_2"}}
{"message":{"id":"m2","sessionID":"ses_2"}}
{"session":{"id":"ses_1","title":"new"}}
`
	const want = `{"info":{"id":"ses_1","title":"new"},"messages":[{"info":{"id":"m1","sessionID":"ses_1"},` +
		`"parts":[{"id":"p1","messageID":"m1","sessionID":"ses_1","text":"whole"}]}]}`
	short := readFamilySession([]byte(record)).lines()
	first := Request{TempDir: t.TempDir(), Conversation: &Conversation{Transcript: short}}
	imported := start(t, "kilo", first).Import
	if got, err := os.ReadFile(imported[1]); err != nil || string(got) != want {
		t.Errorf("it imports %s, %v", got, err)
	}
	next := start(t, "kilo", Request{Conversation: &Conversation{Transcript: short, LeftIn: first.TempDir}})
	if next.Import != nil || !slices.Contains(next.Args, "ses_1") {
		t.Errorf("the attempt's next launch has %q, after %q", next.Args, next.Import)
	}
}

func TestCodexCountsOnlyItsOwnLaunchAndStaysInItsFolder(t *testing.T) {
	const rollout = `{"type":"session_meta","payload":{"id":"` + aThread + `","cwd":"/elsewhere"}}
{"type":"event_msg","payload":{"type":"token_count","info":{"total_token_usage":{"input_tokens":900,"output_tokens":40}}}}
`
	dir := t.TempDir()
	session := start(t, "codex", Request{Dir: dir, Conversation: &Conversation{Transcript: []byte(rollout)}})
	if got := strings.Join(session.Args, " "); !strings.HasSuffix(got, "--cd "+dir+" resume "+aThread+" -") {
		t.Errorf("it is launched with %s", got)
	}
	_, _ = io.WriteString(session.Stdout, `{"type":"turn.completed","usage":{"input_tokens":1000,"output_tokens":50}}`+"\n")
	if used := session.Conclude(Exit{}).Usage; used.GetInputTokens() != 100 || used.GetOutputTokens() != 10 {
		t.Errorf("it has used %v", used)
	}
}

func TestARecordThatNamesNoSessionStartsNothing(t *testing.T) {
	const record = `{"type":"session_meta","sessionId":"../x","payload":{"id":"--yolo"},"session":{"id":"--attach"}}` + "\n"
	for _, tool := range []string{"claude", "codex", "opencode"} {
		r := Request{Dir: t.TempDir(), TempDir: t.TempDir(), Conversation: &Conversation{Transcript: []byte(record)}}
		if _, err := Start(tool, r); err == nil || !strings.Contains(err.Error(), "names no session") {
			t.Errorf("%s: %v", tool, err)
		}
	}
}

func TestALaunchCommandMayChooseItsOwnSession(t *testing.T) {
	for command, forgets := range map[string]bool{
		"claude -p --no-session-persistence": true,
		"claude -p --continue":               true,
		"claude -p --chrome":                 false,
		"codex exec --ephemeral":             true,
		"codex exec review":                  true,
		"codex exec -c a=b -s read-only":     false,
		"opencode run --pure":                true,
		"kilo run --session ses_1":           true,
		"kilo run --share":                   false,
	} {
		words := strings.Fields(command)
		if why := Forgets(words[0], Request{Command: words[1:]}); (why != "") != forgets {
			t.Errorf("%s: %q", command, why)
		}
	}
}
