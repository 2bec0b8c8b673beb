//go:build !unix

package runner

import "math"

func descriptorLimit() int { return math.MaxInt32 }
