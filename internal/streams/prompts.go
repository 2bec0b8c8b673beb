package streams

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/inhaul/inhaul/transport"
)

// promptWindow is how much of the latest output a prompt is looked for in.
const promptWindow = 4 << 10

var errFinalPrompt = errors.New("the final prompt appeared")

// A failedPrompt is the text that a Prompt with Fail has matched, up to the end of its line.
type failedPrompt string

func (f failedPrompt) Error() string { return "a failing prompt appeared" }

// RunWithPrompts runs cmd on conn and answers its prompts, until it exits or shows a
// final or a failing one. If the command had to be ended at that prompt, killed is given the effect.
func RunWithPrompts(ctx context.Context, conn transport.Conn, cmd transport.Command, secrets Redactor, killed func(transport.Effect)) (int, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	c := &conversation{
		prompts: cmd.Prompts, used: make([]bool, len(cmd.Prompts)),
		ctx: ctx, end: end, typed: make(chan struct{}, 1),
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c, io.MultiWriter(cmd.Stdout, c), io.MultiWriter(cmd.Stderr, c)
	cmd.Prompts = nil
	status, err := conn.Run(ctx, cmd)
	if text, failed := errors.AsType[failedPrompt](context.Cause(ctx)); failed {
		e := transport.Error{Phase: transport.PhaseCommand, Effect: transport.Exited}
		if err != nil {
			e = *transport.ErrorOf(err)
		}
		e.Kind, e.Err = transport.ErrPrompt, errors.New("the command printed: "+secrets.Tail([]byte(text)))
		return 0, &e
	}
	if !errors.Is(context.Cause(ctx), errFinalPrompt) {
		return status, err
	}
	if err != nil {
		// The prompt is the end that was asked for, but unless it is Raw the command must be dead too.
		effect := transport.ErrorOf(err).Effect
		if !cmd.Raw && effect != transport.Stopped && effect != transport.Exited {
			return status, err
		}
		killed(effect)
	}
	return 0, nil
}

// A conversation reads a command's output as a writer, and is its input as a reader.
type conversation struct {
	prompts []transport.Prompt
	ctx     context.Context
	end     context.CancelCauseFunc
	typed   chan struct{}

	mu      sync.Mutex
	used    []bool
	output  []byte // since the last prompt
	answers []byte // not yet read
}

func (c *conversation) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.output = append(c.output, p...)
	for answered := true; answered && c.ctx.Err() == nil; {
		answered = c.answer()
	}
	c.output = append(c.output[:0], c.output[max(0, len(c.output)-promptWindow):]...)
	return len(p), nil
}

// answer acts on the first prompt in the list that is showing, if there is one.
func (c *conversation) answer() bool {
	for i, prompt := range c.prompts {
		if c.used[i] {
			continue
		}
		at := prompt.Pattern.FindIndex(c.output)
		if at == nil || at[1] == 0 {
			continue
		}
		if prompt.Fail {
			rest, _, _ := bytes.Cut(c.output[at[1]-1:], []byte("\n"))
			c.end(failedPrompt(c.output[at[0] : at[1]-1+len(rest)]))
			return true
		}
		c.output, c.used[i] = c.output[at[1]:], !prompt.Repeat
		if prompt.Final {
			c.end(errFinalPrompt)
			return true
		}
		if len(c.answers) < promptWindow { // a command that asks and never reads gets no more
			c.answers = append(c.answers, cmp.Or(prompt.Secret.Reveal(), prompt.Answer)...)
			if !prompt.Secret.IsZero() {
				c.answers = append(c.answers, '\n')
			}
		}
		select {
		case c.typed <- struct{}{}:
		default:
		}
		return true
	}
	return false
}

func (c *conversation) Read(p []byte) (int, error) {
	for {
		c.mu.Lock()
		n := copy(p, c.answers)
		c.answers = c.answers[n:]
		c.mu.Unlock()
		if n > 0 || len(p) == 0 {
			return n, nil
		}
		select {
		case <-c.typed:
		case <-c.ctx.Done():
			return 0, context.Cause(c.ctx)
		}
	}
}
