package jinja

import (
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// The limits on the work of one [Renderer].
const (
	MaxDepth     = 100        // templates that refer to templates
	MaxTemplates = 10_000     // templates rendered
	MaxText      = 1 << 20    // bytes of text made
	MaxValues    = 10_000_000 // items of the collections in the result
	MaxSteps     = 1_000_000  // expressions evaluated, items visited, and text read

	// bytesPerStep is how much text can be read for the cost of one step.
	bytesPerStep = 64
)

// A budget is what a Renderer has spent so far.
type budget struct {
	nested                          int // templates that are being rendered now
	templates, bytes, values, steps int
}

func failLoop() {
	unsupportedf("templates refer to each other in a loop, or more than %d deep", MaxDepth)
}

func (b *budget) enterTemplate() {
	if b.nested == MaxDepth {
		failLoop()
	}
	if b.templates == MaxTemplates {
		unsupportedf("more than %d templates are needed", MaxTemplates)
	}
	b.nested++
	b.templates++
}

func (b *budget) leaveTemplate() { b.nested-- }

// countValue counts one value of the result, which is inside depth collections.
func (b *budget) countValue(depth int) {
	if b.values == MaxValues {
		unsupportedf("templates give more than %d values", MaxValues)
	}
	checkDepth(depth)
	b.values++
}

// checkDepth stops a walk through a collection that contains itself.
func checkDepth(depth int) {
	if depth > vardata.MaxDepth {
		failLoop()
	}
}

func (b *budget) spend(steps int) {
	if steps > MaxSteps-b.steps {
		unsupportedf("templates take more than %d steps", MaxSteps)
	}
	b.steps += steps
}

// reserve fails unless there is room for count more pieces of text, each of size bytes.
func (b *budget) reserve(count, size int) {
	if size > 0 && count > (MaxText-b.bytes)/size {
		unsupportedf("templates give more than %d bytes of text", MaxText)
	}
}

func (b *budget) countText(text string) {
	b.reserve(1, len(text))
	b.bytes += len(text)
}

func (b *budget) newText(text string) ref {
	b.countText(text)
	return ref{value: vardata.Unsafe(text)}
}

func (b *budget) write(to *strings.Builder, text string) {
	b.countText(text)
	to.WriteString(text)
}
