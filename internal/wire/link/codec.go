package link

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/bounded"
)

// MaxValues is the most messages and list entries in one request. The longest
// sound one lists the digests of blobs.
const MaxValues = 250_000

// requestCodec holds a request to MaxValues. No interceptor could: gRPC decodes
// a request before it runs them, and so before its caller is known.
type requestCodec struct{ encoding.CodecV2 }

func newRequestCodec() requestCodec { return requestCodec{encoding.GetCodecV2(protocodec.Name)} }

func (c requestCodec) Unmarshal(data mem.BufferSlice, into any) error {
	message, ok := into.(proto.Message)
	if !ok {
		return c.CodecV2.Unmarshal(data, into)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return bounded.Unmarshal(whole.ReadOnlyData(), message, MaxValues)
}
