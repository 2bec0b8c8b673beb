// Package become knows how each become method starts a shell as another user. It
// only writes the lines; package supervisor sends them and answers the prompt.
//
// What a method needs cannot be told from its messages, which are translated. So a
// method has several attempts, and one that fails before it asks for a password is
// followed by the next: first on pipes, then on a terminal.
package become
