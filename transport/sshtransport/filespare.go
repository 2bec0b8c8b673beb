package sshtransport

import (
	"context"
	"io"

	"github.com/inhaul/inhaul/transport"
)

// track returns an opener whose channels yield may close.
func (f *files) track(open channelOpener) channelOpener {
	return func(ctx context.Context, req request) (*channel, *transport.Error) {
		ch, err := open(ctx, req)
		if err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			ch.release = f.addSpare(ch)
		}
		return ch, err
	}
}

// addSpare lets yield close spare, until release is called. The caller holds mu.
func (f *files) addSpare(spare io.Closer) (release func()) {
	if f.extra == nil {
		f.extra = map[io.Closer]struct{}{}
	}
	f.extra[spare] = struct{}{}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.extra, spare)
	}
}

// yield closes one of the channels that transfers can do without, and reports
// whether there was any.
func (f *files) yield() bool {
	var spare io.Closer
	f.mu.Lock()
	for spare = range f.extra {
		break
	}
	delete(f.extra, spare)
	f.mu.Unlock()
	if spare != nil {
		_ = spare.Close()
	}
	return spare != nil
}
