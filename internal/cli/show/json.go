package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Proto is a message that encoding/json writes as protobuf JSON, with the
// proto's field names and with default values. That also takes out the
// whitespace that protojson varies on purpose.
type Proto struct{ proto.Message }

// MarshalJSON implements json.Marshaler.
func (p Proto) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(p.Message)
}

// Protos is Proto for a list, which is never null.
func Protos[M proto.Message](messages []M) []Proto {
	list := make([]Proto, len(messages))
	for i, message := range messages {
		list[i] = Proto{message}
	}
	return list
}

// List keeps an empty list from being null.
func List[T any](items []T) []T { return append([]T{}, items...) }

// JSON writes one indented document.
func JSON[T any](w io.Writer, value T) error { return encode(w, value, "  ") }

// JSONLine writes one document on one line.
func JSONLine[T any](w io.Writer, value T) error { return encode(w, value, "") }

func encode[T any](w io.Writer, value T, indent string) error {
	var plain, safe bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON lets some control characters stand as they are; a terminal obeys them.
	for _, r := range plain.String() {
		if unsafe(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
