package submit

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/core/tracing"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// addTrace makes the run part of this process's trace. A laptop's controller may have been started
// by another command, so it is also told this one's settings. No other controller is.
func addTrace(conn *caller.Conn, request *heddlev1.SubmitRunRequest) {
	if parent := os.Getenv(tracing.ParentVariable); parent != "" && tracing.Parent(parent).IsValid() {
		request.Traceparent = strings.ToValidUTF8(parent, "")
	}
	variables := tracing.VariablesOf(os.Environ())
	if !conn.Laptop() || !variables.Wanted() {
		return
	}
	for name, value := range variables {
		// The controller has another working directory.
		if absolute, err := filepath.Abs(value); err == nil && tracing.IsFile(name) {
			variables[name] = absolute
		}
	}
	request.TraceVariables = variables
}
