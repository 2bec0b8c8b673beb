package hostkeys

import "errors"

// The reasons to refuse a host key. Each comes wrapped, with the host, its key and the
// line that decided.
var (
	ErrUnknown        = errors.New("host key is not known")
	ErrChanged        = errors.New("host key has changed")
	ErrRevoked        = errors.New("host key is revoked")
	ErrBadCertificate = errors.New("host certificate is not valid")
	ErrWeakKey        = errors.New("host key is too short")
)
