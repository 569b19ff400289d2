package feature

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// CheckKnown refuses a plan that a newer release has given a field, or a value of
// an enum, that this build does not know. Nobody here could say which feature
// that needs, so it would be ignored.
func CheckKnown(p *heddlev1.Plan) error { return checkKnown(p.ProtoReflect()) }

func checkKnown(m protoreflect.Message) (err error) {
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return fmt.Errorf("the plan uses a key of a newer release (field %d of %s)", number, m.Descriptor().Name())
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		err = checkField(field, value)
		return err == nil
	})
	return err
}

func checkField(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	kind := field
	if field.IsMap() {
		kind = field.MapValue()
	}
	if kind.Message() == nil && kind.Enum() == nil {
		return nil
	}
	for _, element := range elements(field, value) {
		if kind.Message() != nil {
			if err := checkKnown(element.Message()); err != nil {
				return err
			}
		} else if kind.Enum().Values().ByNumber(element.Enum()) == nil {
			return fmt.Errorf("the plan uses a value of a newer release (%d for %s)", element.Enum(), field.Name())
		}
	}
	return nil
}
