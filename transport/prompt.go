package transport

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/inhaul/inhaul/inventory"
)

// A Prompt is text that a command may print, and what to do about it. Of the
// prompts that match the output since the last one, the first in the list is
// taken, and then not again unless it has Repeat. So steps that share a pattern
// are taken in their order.
type Prompt struct {
	// Pattern is looked for in the last 4 KiB of output. End it with $ to match
	// only where the command has stopped printing.
	Pattern *regexp.Regexp
	// Answer is typed as it is: it needs its own newline.
	Answer string
	// Secret is typed in place of Answer, and followed by a newline.
	Secret inventory.Secret
	// Repeat answers each time, as a pager's "--More--" needs.
	Repeat bool
	// Final ends the command with status zero, and types nothing.
	Final bool
	// Fail ends the command with an [ErrPrompt] error that quotes the match, for a device
	// that has no other way to report a mistake. Put such a Prompt first in the list.
	Fail bool `json:",omitempty"`
}

func (c Command) validatePrompts() error {
	if len(c.Prompts) > 0 && c.Stdin != nil {
		return errors.New("a command cannot have both Prompts and Stdin")
	}
	for i, p := range c.Prompts {
		switch {
		case p.Pattern == nil:
			return fmt.Errorf("prompt %d has no Pattern", i)
		case p.Pattern.MatchString(""):
			return fmt.Errorf("the Pattern of prompt %d matches empty output", i)
		case p.Answer != "" && !p.Secret.IsZero():
			return fmt.Errorf("prompt %d has both an Answer and a Secret", i)
		case p.Fail && (p.Answer != "" || !p.Secret.IsZero() || p.Repeat || p.Final):
			return fmt.Errorf("prompt %d has Fail, so it can have no Answer, Secret, Repeat or Final", i)
		case p.Final && (p.Answer != "" || !p.Secret.IsZero() || p.Repeat):
			return fmt.Errorf("prompt %d is Final, so it can have no Answer, Secret or Repeat", i)
		}
	}
	return nil
}
