// Package transport is the contract between the runner and the drivers that
// reach hosts, and the error model that both share.
//
// Programs use it for [Error] and its kinds. Authors of a driver implement
// [Transport] and [Conn], and check their work with package transporttest.
// A driver holds no policy: the runner owns limits, pooling and retries, and
// ends a driver's calls through their contexts.
package transport
