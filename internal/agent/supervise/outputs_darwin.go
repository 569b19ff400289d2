package supervise

import (
	"io"
	"os"
)

// outputs reads stdout and stderr side by side.
func (s *streams) outputs(stdout, stderr io.Writer) (out, errs *os.File, err error) {
	if out, err = s.output(stdout); err == nil {
		errs, err = s.output(stderr)
	}
	return out, errs, err
}
