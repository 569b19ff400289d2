package web

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/heddle-run/heddle/internal/base/wake"
)

// feeds are values that one goroutine each keeps current, for as long as anybody reads them.
type feeds[T any] struct {
	mu    sync.Mutex
	byKey map[string]*feed[T]
}

type feed[T any] struct {
	// latest is nil at first. Nobody changes what it points to.
	latest atomic.Pointer[T]
	// readers are signalled after each new value. The mutex of feeds guards them.
	readers map[chan struct{}]bool
	// hurry says that a person waits for the next value.
	hurry chan struct{}
	stop  context.CancelFunc
	done  chan struct{}
}

// source keeps a feed current, until ctx ends or nothing can change any more.
type source[T any] func(ctx context.Context, hurry <-chan struct{}, publish func(T))

// join reads the feed with a key, and starts it if there is none. Once produce has
// returned, its readers keep the last value, and whoever comes later starts anew.
func (fs *feeds[T]) join(key string, changed chan struct{}, produce source[T]) (_ *feed[T], leave func()) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.byKey[key]
	if f == nil {
		f = fs.start(key, produce)
	} else {
		wake.Signal(f.hurry)
	}
	f.readers[changed] = true
	return f, func() { fs.leave(key, f, changed) }
}

func (fs *feeds[T]) start(key string, produce source[T]) *feed[T] {
	// It belongs to no one request, and its last reader stops it.
	ctx, stop := context.WithCancel(context.Background())
	f := &feed[T]{readers: map[chan struct{}]bool{}, hurry: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	if fs.byKey == nil {
		fs.byKey = map[string]*feed[T]{}
	}
	fs.byKey[key] = f
	go func() {
		defer close(f.done)
		produce(ctx, f.hurry, func(value T) { fs.publish(f, &value) })
		fs.mu.Lock()
		defer fs.mu.Unlock()
		fs.forget(key, f)
	}()
	return f
}

func (fs *feeds[T]) hurryAll() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.byKey {
		wake.Signal(f.hurry)
	}
}

func (fs *feeds[T]) publish(f *feed[T], value *T) {
	f.latest.Store(value)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for reader := range f.readers {
		wake.Signal(reader)
	}
}

func (fs *feeds[T]) leave(key string, f *feed[T], changed chan struct{}) {
	fs.mu.Lock()
	delete(f.readers, changed)
	last := len(f.readers) == 0
	if last {
		fs.forget(key, f)
	}
	fs.mu.Unlock()
	if last {
		f.stop()
		<-f.done
	}
}

func (fs *feeds[T]) forget(key string, f *feed[T]) {
	if fs.byKey[key] == f {
		delete(fs.byKey, key)
	}
}
