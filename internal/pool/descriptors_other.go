//go:build !unix

package pool

import "math"

func descriptorLimit() int { return math.MaxInt32 }
