package logs

import (
	"sync"

	"github.com/heddle-run/heddle/internal/core/logorder"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// order notes how the logs of a Set interleave, in a log of its own. It is safe for concurrent use.
type order struct {
	mu sync.Mutex
	// log is nil until the first entry. Most attempts end without one.
	log *Log
	// latest is the log that was last written to, and noted says that an entry covers all of it.
	latest *Log
	noted  bool
	// mixed says that several logs have output.
	mixed bool
}

// add is told of each write to a log.
func (o *order) add(l *Log, size int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.latest != nil && o.latest != l {
		o.mixed = true
		o.note()
	}
	o.latest = l
	o.noted = false
	l.written += int64(size)
}

// catchUp covers all that has been written, since a follower shows only what is covered.
func (o *order) catchUp() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.note()
}

func (o *order) note() {
	if o.noted {
		return
	}
	o.noted = true
	if o.log == nil {
		o.log = o.latest.set.newLog(Order)
	}
	o.log.store(logorder.Entry{Kind: o.latest.kind, End: o.latest.written}.Line())
}

// seal is for when all other logs are sealed. The output is nil if there is no order to tell.
func (o *order) seal() (*heddlev1.Output, error) {
	if o.log == nil {
		return nil, nil
	}
	if !o.mixed {
		o.log.endShipping()
		o.log.spooled.Discard()
		return nil, nil
	}
	o.catchUp()
	o.log.endShipping()
	return o.log.spooled.Seal()
}
