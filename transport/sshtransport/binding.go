package sshtransport

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/binary"
	"errors"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// A binding tells an agent which SSH connection a client speaks for, so that it can
// hold a key to the destinations of "ssh-add -h". See OpenSSH's PROTOCOL.agent.
// The fields are those of the message, in order.
type binding struct {
	HostKey    []byte
	SessionID  []byte
	Signature  []byte // of SessionID, by HostKey
	Forwarding bool
}

// send reports whether the agent accepted the binding.
func (b binding) send(a agent.ExtendedAgent) bool {
	_, err := a.Extension("session-bind@openssh.com", ssh.Marshal(b))
	return err == nil
}

// bindForwarded prepares a connection to an agent for a host's use. An agent takes an
// unbound connection for a local one, with no limits, and it gives the same answer
// whether it does not know bindings, is locked, or cannot verify this one.
func (b binding) bindForwarded(a agent.ExtendedAgent) error {
	b.Forwarding = true
	if b.send(a) {
		return nil
	}
	if keys, err := a.List(); err != nil || len(keys) == 0 {
		return errors.New("the agent may be locked")
	}
	// No limit names a new host key, so a binding to one withholds every limited key.
	// An unlocked agent that rejects this too knows no bindings, and so has no limits.
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	stranger, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return err
	}
	signature, err := stranger.Sign(rand.Reader, b.SessionID)
	if err != nil {
		return err
	}
	b.HostKey, b.Signature = stranger.PublicKey().Marshal(), ssh.Marshal(signature)
	b.send(a)
	return nil
}

// The SSH messages that a kexScanner looks for, from RFC 4253 and RFC 4419.
const (
	msgNewKeys  = 21
	msgKexReply = 31 // also a group exchange's group, which has only two fields
	msgGexReply = 33
	// maxPacket is where x/crypto gives up too.
	maxPacket = 256 << 10
)

// A kexScanner finds the server's signature, which x/crypto verifies but does not
// hand over, in the first key exchange. That one is not encrypted.
type kexScanner struct {
	unread    []byte
	signature []byte
	done      bool
}

// scan takes the next bytes that the server sent after its banner.
func (k *kexScanner) scan(p []byte) {
	if k.done {
		return
	}
	k.unread = append(k.unread, p...)
	// A packet is its length, the length of its padding, a message type, fields and the padding.
	for len(k.unread) >= 6 {
		length, padding, kind := binary.BigEndian.Uint32(k.unread), uint32(k.unread[4]), k.unread[5]
		if kind == msgNewKeys || length > maxPacket || length < padding+2 {
			k.unread, k.done = nil, true
			return
		}
		if len(k.unread) < 4+int(length) {
			return
		}
		var reply struct{ HostKey, Exchange, Signature []byte }
		if (kind == msgKexReply || kind == msgGexReply) && ssh.Unmarshal(k.unread[6:4+length-padding], &reply) == nil {
			k.signature = append([]byte(nil), reply.Signature...)
		}
		k.unread = k.unread[4+length:]
	}
}
