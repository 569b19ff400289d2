package plan

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle-run/heddle/internal/base/bounded"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Unmarshal decodes a compiled plan that is not trusted. It refuses one past the
// limits on tasks and values before they take memory; Validate checks the rest.
func Unmarshal(data []byte) (*heddlev1.Plan, error) {
	p := &heddlev1.Plan{}
	tasksField := p.ProtoReflect().Descriptor().Fields().ByName("tasks").Number()
	for rest, tasks := data, 0; len(rest) > 0; {
		number, _, length := protowire.ConsumeField(rest)
		if length < 0 {
			return nil, protowire.ParseError(length)
		}
		if number == tasksField {
			tasks++
		}
		if tasks > MaxTasks {
			return nil, errTooManyTasks
		}
		rest = rest[length:]
	}
	err := bounded.Unmarshal(data, p, maxValues)
	if errors.Is(err, bounded.ErrTooMany) {
		err = errTooManyValues
	}
	return p, err
}
