package call

import "context"

// WithoutScope returns a context whose calls are no part of any [Scope] that ctx is in.
func WithoutScope(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, (*Scope)(nil))
}
