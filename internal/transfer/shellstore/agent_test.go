package shellstore

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

// A driver that saw its input fail first would blame this machine for a cancel.
func TestInputFailsOnlyOnceTheCommandsContextHasEnded(t *testing.T) {
	for range 10 {
		ctx, cancel := context.WithCancel(t.Context())
		a := startAgent(ctx, func(ctx context.Context, cmd transport.Command) (int, error) {
			// A cancel takes a while to reach so many.
			derived := make([]context.Context, 5000)
			for i := range derived {
				var stop context.CancelFunc
				derived[i], stop = context.WithCancel(ctx)
				defer stop()
			}
			go cancel()
			_, _ = io.Copy(io.Discard, cmd.Stdin)
			for _, ctx := range derived {
				if ctx.Err() == nil {
					t.Error("the input has failed, and the context has not ended")
					break
				}
			}
			return 0, nil
		}, transport.Command{}, func() {})
		<-a.done
	}
}

func TestAShellThatExitsAsItIsStoppedIsNotBlamed(t *testing.T) {
	for want, cause := range map[transport.Kind]*transport.Error{
		transport.ErrCanceled: nil,
		transport.ErrLost:     {Kind: transport.ErrLost},
	} {
		ctx, cancel := abort.WithContext(t.Context())
		_, err := Transferer{func(_ context.Context, cmd transport.Command) (int, error) {
			cancel(cause)
			_, _ = io.Copy(io.Discard, cmd.Stdin)
			return 0, nil
		}}.Download(ctx, transport.Download{Remote: "f", Writer: io.Discard})
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
