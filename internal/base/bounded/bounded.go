// Package bounded owns the decoding of protobuf from a source that is not
// trusted. A limit on bytes does not bound memory: an empty message takes two
// bytes on the wire, and up to hundreds once decoded. It does no I/O.
package bounded

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ErrTooMany means that an encoding has more values than its limit.
var ErrTooMany = errors.New("too many values")

// Unmarshal decodes data, unless it has more than limit values.
func Unmarshal(data []byte, into proto.Message, limit int) error {
	if Exceeds(data, into, limit) {
		return fmt.Errorf("%w: a %s may have at most %d", ErrTooMany, into.ProtoReflect().Descriptor().Name(), limit)
	}
	return proto.Unmarshal(data, into)
}

// Exceeds reports whether data, as a message of kind's type, has more than limit
// values. These are its messages and the entries of its lists and maps, at any depth.
func Exceeds(data []byte, kind proto.Message, limit int) bool {
	return len(data) > limit && count(data, kind.ProtoReflect().Descriptor(), limit) > limit
}

// count stops once it is past limit, or where the decoder will find data malformed.
func count(data []byte, kind protoreflect.MessageDescriptor, limit int) (values int) {
	fields := kind.Fields()
	for len(data) > 0 && values <= limit {
		number, encoding, length := protowire.ConsumeField(data)
		if length < 0 {
			break
		}
		var content []byte
		if encoding == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			content, _ = protowire.ConsumeBytes(data[tag:])
		}
		switch field := fields.ByNumber(number); {
		case field == nil:
		case field.Message() != nil:
			values += 1 + count(content, field.Message(), limit-values-1)
		case field.IsPacked():
			values += max(1, len(content)) // Each number takes a byte or more.
		case field.IsList():
			values++
		}
		data = data[length:]
	}
	return values
}
