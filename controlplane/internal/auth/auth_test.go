package auth

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func everyMethod() (methods []string) {
	protoregistry.GlobalFiles.RangeFilesByPackage("heddle.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				methods = append(methods, "/"+string(service.FullName())+"/"+string(service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	return methods
}

func TestContractUnknownActionAndUnknownCallerAreDenied(t *testing.T) {
	for _, kind := range []heddlev1.CallerKind{admin, user, viewer, runner, stranger} {
		if Authorize(kind, "/heddle.v1.RunService/DeleteEverything") == nil {
			t.Errorf("%v may call a method that is not in the table", kind)
		}
	}
	const undeclared = heddlev1.CallerKind(99)
	for _, method := range everyMethod() {
		if Authorize(undeclared, method) == nil {
			t.Errorf("an undeclared kind of caller may call %s", method)
		}
		if err := Authorize(stranger, method); method != heddlev1.FleetService_Enrol_FullMethodName &&
			status.Code(err) != codes.Unauthenticated {
			t.Errorf("a stranger who calls %s gets %v", method, err)
		}
	}
}

func TestTableListsExactlyTheMethodsThatExist(t *testing.T) {
	methods := everyMethod()
	for _, method := range methods {
		// An admin may do all but leave the fleet, which is a runner's own act.
		kind := admin
		if method == heddlev1.FleetService_Leave_FullMethodName {
			kind = runner
		}
		if err := Authorize(kind, method); err != nil {
			t.Errorf("%s is missing from the table: %v", method, err)
		}
	}
	for method := range allowed {
		if !slices.Contains(methods, method) && !strings.HasPrefix(method, "/grpc.") {
			t.Errorf("the table has %s, which does not exist", method)
		}
	}
}
