package adapter

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

// FuzzEventStream holds, for every tool, that success has an answer, that usage
// never runs backwards, and that nothing depends on how the pipe cut the stream.
func FuzzEventStream(f *testing.F) {
	tools, number := Known(), regexp.MustCompile(`":([0-9.]+)`)
	for i, tool := range tools {
		recorded, _ := filepath.Glob(filepath.Join("testdata", tool+"-*.jsonl"))
		for _, name := range recorded {
			stream, err := os.ReadFile(name)
			if err != nil {
				f.Fatal(err)
			}
			f.Add(uint8(i), stream, uint8(7), int8(0))
			f.Add(uint8(i), number.ReplaceAll(stream, []byte(`":-$1`)), uint8(200), int8(1))
			f.Add(uint8(i), number.ReplaceAll(stream, []byte(`":9000000000000000000`)), uint8(200), int8(0))
		}
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, which uint8, stream []byte, cut uint8, code int8) {
		tool := tools[int(which)%len(tools)]
		follow := func(size int) (Outcome, string) {
			session := start(t, tool, Request{Dir: dir, TempDir: dir, Abort: func() {}})
			var shown bytes.Buffer
			renderer := Render(tool, &shown)
			for piece := range slices.Chunk(stream, size) {
				_, _ = session.Stdout.Write(piece)
				_, _ = renderer.Write(piece)
			}
			_ = renderer.Close()
			return session.Conclude(Exit{Code: int(code)}), shown.String()
		}
		whole, shown := follow(len(stream) + 1)
		pieces, shownInPieces := follow(int(cut) + 1)
		if whole.Answer != pieces.Answer || whole.Problem != pieces.Problem || !proto.Equal(whole.Usage, pieces.Usage) || shown != shownInPieces {
			t.Fatalf("%s in one piece: %+v\n%s\nin several: %+v\n%s", tool, whole, shown, pieces, shownInPieces)
		}
		if whole.Problem == "" && strings.TrimSpace(whole.Answer) == "" {
			t.Fatalf("%s succeeded without an answer", tool)
		}
		if u := whole.Usage; min(u.GetInputTokens(), u.GetOutputTokens(), u.GetCachedTokens()) < 0 || u.GetCostUsd() < 0 {
			t.Fatalf("%s used %v", tool, u)
		}
	})
}
