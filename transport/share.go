package transport

import (
	"context"

	"github.com/inhaul/inhaul/inventory"
)

// A Sharer is a [Transport] whose connections have something in common, such as the
// connection to a jump host. It shares nothing between hosts that differ in Identity.
// Its methods do not block.
type Sharer interface {
	// Reset makes the next Dial of each host, known by its Name and Identity, use
	// nothing that earlier dials left. A host without an Identity stands for that
	// name under every identity. With no hosts it does so for all. Existing
	// connections go on working.
	Reset(hosts ...inventory.Host)
	// DropIdentity forgets all that is kept for an identity, and closes it as soon as no
	// connection needs it. Those are the caller's to close, once it has ended their commands.
	DropIdentity(identity string)
}

type unsharedKey struct{}

// WithoutSharing returns a context under which a [Sharer] dials a connection that has
// nothing in common with any other, and leaves nothing open once it is closed.
func WithoutSharing(ctx context.Context) context.Context {
	return context.WithValue(ctx, unsharedKey{}, true)
}

// Unshared reports whether ctx comes from [WithoutSharing].
func Unshared(ctx context.Context) bool { return ctx.Value(unsharedKey{}) != nil }
