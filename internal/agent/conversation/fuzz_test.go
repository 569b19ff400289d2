package conversation

import (
	"bytes"
	"compress/gzip"
	"testing"

	"github.com/heddle-run/heddle/internal/base/mask"
)

func FuzzConversation(f *testing.F) {
	f.Add([]byte("{\"format\": 1, \"tool\": \"claude\"}\n{\"role\": \"user\"}\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		var encoded bytes.Buffer
		zipped, _ := gzip.NewWriterLevel(&encoded, gzip.NoCompression)
		_, _ = zipped.Write(content)
		_ = zipped.Close()
		c, err := Decode(encoded.Bytes())
		if err != nil {
			return
		}
		if again, err := Decode(c.Encode(mask.New())); err != nil || !bytes.Equal(again.Transcript, c.Transcript) {
			t.Fatalf("it does not come back: %v", err)
		}
	})
}
