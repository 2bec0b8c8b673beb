// Package errtext makes errors whose message does not repeat that of their causes.
package errtext

type message struct {
	text   string
	causes []error
}

// New returns an error that reads as text, and matches each of causes.
func New(text string, causes ...error) error { return &message{text, causes} }

func (m *message) Error() string   { return m.text }
func (m *message) Unwrap() []error { return m.causes }
